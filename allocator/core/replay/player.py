"""Applying a trace's ops to an allocator."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import msgspec

from apportion.allocator.core.allocator import Allocator
from apportion.allocator.core.replay.legacy import QueuesInCycle, SeededLottery
from apportion.allocator.core.rules import Cycle, Rules
from apportion.allocator.core.trace import ops
from apportion.proto.durations import check_seconds, to_nanos
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.offers import AgentInfo, Offer
from apportion.proto.messages.operators import Quota
from apportion.proto.messages.pods import PodExplanation
from apportion.proto.messages.why import Explanation
from apportion.proto.names import framework_id_of
from apportion.proto.resources import Resources
from apportion.proto.resources.text import read_quota_amounts

_T = TypeVar("_T")


class Player(Allocator):
    """An allocator that is driven by a trace. Traces can also name amounts where callers name offers."""

    def __init__(self, header: ops.Configure) -> None:
        if not 1 <= header.version <= ops.VERSION:
            raise Refusal(f"this is a version {header.version} trace; this release reads 1 to {ops.VERSION}")
        excluded = frozenset(header.fair_sharing_excluded)
        rules = Rules(header.allocation_interval, header.seed, header.order, header.sorter, excluded)
        if header.min_allocatable is not None:
            rules = replace(rules, min_allocatable=tuple(header.min_allocatable))
        sorter = SeededLottery if header.sorter == "random" and header.version <= 2 else None
        super().__init__(rules, now=header.at or 0, first_offer_id=header.first_offer_id, sorter=sorter)
        self.version = header.version
        self._queues = QueuesInCycle(self._books)
        self._pods: dict[str, PodExplanation | None] = {}

    def play(self, op: ops.Op) -> tuple[list[ops.Offered], list[ops.Asked]]:
        """Returns the offers and inverse offers that came of it."""
        if op.at is not None:
            if op.at < self.now:
                raise Refusal("the clock cannot go back")
            # Which ticks ran is in the trace, and filters lapse when the next cycle starts.
            self._schedule.now = op.at
        cycles: list[Cycle | None] = []
        if isinstance(op, ops.Advance):
            cycles += self._advance(op.seconds)
        elif isinstance(op, ops.Allocate):
            cycles.append(self._allocate(op))
        elif isinstance(op, ops.OnHolding):
            self._play_holding(op)
        elif isinstance(op, ops.OnFramework):
            self._play_framework(op)
        elif isinstance(op, ops.OnAgent):
            self._play_agent(op)
        else:
            self._play_cluster(op)
        if self.version == 1:
            cycles.append(self.allocate())
        return ops.outcome(list(filter(None, cycles)))

    def explain(self, id_or_name: str) -> Explanation:
        names = {each.id: each.spec.name for each in self._books.frameworks.by_id.values()}
        self._schedule.lapse()
        return self.why(framework_id_of(id_or_name, names))

    def explain_pod(self, name: str) -> PodExplanation:
        """As it was last judged. A name needs no namespace if only one pod has it."""
        known = {pod_id: explanation for pod_id, explanation in self._pods.items() if explanation}
        found = [pod_id for pod_id in known if name in (pod_id, pod_id.partition("/")[2])]
        if len(found) > 1:
            raise Refusal(f"{len(found)} pods are named {quote(name)}; give a namespace, as in {found[0]}")
        if not found:
            raise Refusal(f"unknown pod {quote(name)}", "unknown")
        return msgspec.structs.replace(known[found[0]], id=found[0])

    def _advance(self, seconds: float) -> list[Cycle | None]:
        check_seconds(seconds, "seconds")
        end, cycles = self.now + to_nanos(seconds), []
        self._schedule.lapse()
        while (tick := self.next_cycle()) is not None and tick <= end:
            self.set_time(tick)
            cycles.append(self.allocate())
        self.set_time(end)
        return cycles

    def _allocate(self, op: ops.Allocate) -> Cycle:
        self._schedule.tick_due = op.periodic
        if op.placements is None:
            reach = iter(op.reach or ())
            return self._schedule.run(None if op.reach is None else lambda: islice(reach, 1))
        self._queues.answers = iter(op.placements)
        cycle = self._schedule.run(None, self._queues.serve)
        self._queues.serve_the_rest(self.now, cycle.whole)
        self._schedule.restless = True
        return cycle

    def _play_cluster(self, op: ops.Op) -> None:
        match op:
            case ops.Trigger():
                self.trigger()
            case ops.Pause():
                self.pause()
            case ops.Resume():
                self.resume()
            case ops.SetAllowList(hostnames):
                self.set_allow_list(hostnames)
            case ops.SetWeight(role, weight):
                self.set_weight(role, weight)
            case ops.SetQuota(role, guarantees, limits):
                self.set_quotas([Quota(role, read_quota_amounts(guarantees), read_quota_amounts(limits))])
            case ops.SetQuotas(quotas):
                self.set_quotas(quotas)
            case ops.SetQueue(role, waiting):
                self._queues.set_queue(role, waiting)
            case ops.NotePods(pod_ids, explanation):
                self._pods.update(dict.fromkeys(pod_ids, explanation))
            case ops.SetWaiting(role, waiting):
                self.set_waiting(role, waiting)
            case ops.SetNominated(role, resources):
                self.set_nominated(role, resources.plain)

    def _play_framework(self, op: ops.OnFramework) -> None:
        name = op.framework
        match op:
            case ops.AddFramework():
                self.add_framework(name, op.spec(), op.active)
            case ops.UpdateFramework():
                self.update_framework(name, op.spec())
            case ops.RemoveFramework():
                self.remove_framework(name)
            case ops.ActivateFramework():
                self.activate_framework(name)
            case ops.DeactivateFramework():
                self.deactivate_framework(name)
            case ops.Suppress():
                self.suppress(name, op.roles)
            case ops.Revive():
                self.revive(name, op.roles)
            case ops.DeclineOffers():
                self.decline(_outstanding(self.offers_of(name), op.ids), op.refuse_seconds)
            case ops.AcceptOffers():
                offers = _outstanding(self.offers_of(name), op.ids)
                self.accept(offers, op.conversions, op.launched, op.refuse_seconds)
            case ops.AnswerInverse():
                (inverse_offer,) = _outstanding(self.inverse_offers_of(name), [op.id])
                self.answer_inverse(inverse_offer, op.accept, op.refuse_seconds)

    def _play_agent(self, op: ops.OnAgent) -> None:
        name = op.agent
        match op:
            case ops.AddAgent():
                info = AgentInfo(name, op.hostname or name, op.attributes, op.unavailability)
                used = [(use.framework, use.role, use.resources) for use in op.used]
                self.add_agent(info, op.resources, used, op.active)
            case ops.UpdateAgent():
                fields = {key: getattr(op, key) for key in ("hostname", "attributes", "unavailability")}
                given = {key: value for key, value in fields.items() if value is not msgspec.UNSET}
                info = msgspec.structs.replace(self._books.agents.get(name).info, **given)
                self.update_agent(name, op.resources, info)
            case ops.RemoveAgent():
                self.remove_agent(name)
            case ops.ActivateAgent():
                self.activate_agent(name)
            case ops.DeactivateAgent():
                self.deactivate_agent(name)
            case ops.Withhold():
                self.withhold(name, op.resources)
            case ops.ConvertFree():
                self.convert(name, op.consumed, op.converted)
                if self.version <= 2:  # It counted the whole agent again, which the old lottery could tell.
                    self._books.holdings.set_total(self._agent(name), self.total_of(name))

    def _play_holding(self, op: ops.OnHolding) -> None:
        match op:
            case ops.Launch() if op.resources:
                self._launch(op)
            case ops.Decline() if op.resources:
                self.decline([self._carve(op, op.resources, op.resources)], op.refuse_seconds)
            case ops.Convert():
                self._carve(op, op.consumed, op.converted)
            case ops.Use():
                self.use(op.framework, op.role, op.agent, op.resources)
            case ops.Finish():
                self.finish(op.framework, op.role, op.agent, op.resources)

    def _launch(self, op: ops.Launch) -> None:
        self.accept([self._carve(op, op.resources, op.resources)], (), [op.resources])

    def _carve(self, op: ops.OnHolding, consumed: Resources, converted: Resources) -> Offer:
        books = self._books
        framework, agent = books.frameworks.get(op.framework), books.agents.get(op.agent)
        self._schedule.restless = True
        return books.offers.carve(framework, op.role, agent, (consumed, converted))


def _outstanding(live: Mapping[int, _T], ids: list[int]) -> list[_T]:
    try:
        return [live[each] for each in ids]
    except KeyError as error:
        raise Refusal(f"offer {error} is not outstanding", "conflict") from None
