"""The one way into the core. Each method applies whole, or raises `Refusal` with nothing changed."""

from collections.abc import Callable, Collection, Iterable, Sequence

from apportion.allocator.core.books.books import Use
from apportion.allocator.core.books.filters import refusal_nanos
from apportion.allocator.core.books.offers import Conversion
from apportion.allocator.core.quota_checks import in_units
from apportion.allocator.core.reading import Reading
from apportion.allocator.core.roles.tree import RoleTree
from apportion.allocator.core.rules import Cycle, Pace, Rules
from apportion.allocator.core.sorter.lottery import Lottery
from apportion.allocator.core.sorter.sorter import DrfSorter, Sorter
from apportion.allocator.core.trace import ops
from apportion.allocator.core.trace.recorder import Recorder
from apportion.proto.errors import Refusal
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.offers import AgentInfo, InverseOffer, Offer
from apportion.proto.messages.operators import Quota
from apportion.proto.messages.pods import PodExplanation
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import Quantities


class Allocator(Reading):
    """Times are nanoseconds. `record` is given one whole trace line for every change.

    Without a `pace`, no cycle is cut short.
    """

    def __init__(
        self,
        rules: Rules,
        *,
        now: int = 0,
        first_offer_id: int = 1,
        record: Callable[[bytes], object] | None = None,
        sorter: Callable[[RoleTree], Sorter] | None = None,
        pace: Pace | None = None,
    ) -> None:
        sorter = sorter or (Lottery if rules.sorter == "random" else DrfSorter)
        super().__init__(rules, sorter, now, first_offer_id)
        self._pace = pace
        self._recorder = Recorder(record, rules, now, first_offer_id) if record else None

    def _changed(self, op: Callable[..., ops.Op], *fields: object) -> None:
        """Every change ends here, which is what makes a recording complete."""
        self._schedule.restless = True
        if self._recorder:
            self._recorder.write(op(*fields), self._schedule.now)

    # Cycles

    def set_time(self, now: int) -> None:
        """Only moves forward, and runs nothing."""
        self._schedule.set_time(now)

    def allocate(self) -> Cycle | None:
        """The periodic cycle if a tick has been reached, otherwise what is triggered, if anything."""
        if not self._schedule.due:
            return None
        op = ops.Allocate(self._schedule.tick_due)
        cycle = self._schedule.run(self._pace)
        if self._recorder:
            op.reach = cycle.reach
            op.offers, op.inverse_offers = ops.outcome([cycle])
            self._recorder.write(op, self.now)
        return cycle

    def trigger(self) -> None:
        self._schedule.everything = True
        self._changed(ops.Trigger)

    def pause(self) -> None:
        self._schedule.paused, self._schedule.tick_due = True, False
        self._changed(ops.Pause)

    def resume(self) -> None:
        self._schedule.paused = False
        self._changed(ops.Resume)

    # Frameworks

    def add_framework(self, framework_id: str, spec: FrameworkSpec, active: bool = True) -> None:
        self._books.frameworks.add(framework_id, spec, active)
        self._schedule.everything |= active
        self._changed(ops.AddFramework.of, framework_id, spec, active)

    def update_framework(self, framework_id: str, spec: FrameworkSpec) -> None:
        self._books.frameworks.update(self._framework(framework_id), spec)
        self._changed(ops.UpdateFramework.of, framework_id, spec)

    def remove_framework(self, framework_id: str) -> None:
        self._books.remove_framework(self._framework(framework_id))
        self._changed(ops.RemoveFramework, framework_id)

    def activate_framework(self, framework_id: str) -> None:
        self._books.frameworks.set_active(self._framework(framework_id), True)
        self._schedule.everything = True
        self._changed(ops.ActivateFramework, framework_id)

    def deactivate_framework(self, framework_id: str) -> None:
        """Drops its filters. It keeps its offers."""
        self._books.frameworks.set_active(self._framework(framework_id), False)
        self._books.maintenance.drop_filters(self._framework(framework_id))
        self._changed(ops.DeactivateFramework, framework_id)

    def suppress(self, framework_id: str, roles: Sequence[str] = ()) -> None:
        """No roles means all of its roles."""
        self._books.frameworks.suppress(self._framework(framework_id), roles)
        self._changed(ops.Suppress, framework_id, roles)

    def revive(self, framework_id: str, roles: Sequence[str] = ()) -> None:
        self._books.frameworks.revive(self._framework(framework_id), roles)
        self._books.maintenance.drop_filters(self._framework(framework_id))
        self._schedule.everything = True
        self._changed(ops.Revive, framework_id, roles)

    # Agents

    def add_agent(
        self, info: AgentInfo, total: Resources, used: Iterable[Use] = (), active: bool = True
    ) -> None:
        used = list(used)
        self._schedule.agents[self._books.add_agent(info, total, used, active)] = None
        self._changed(ops.AddAgent.of, info, total, used, active)

    def update_agent(
        self, agent_id: str, total: Resources | None = None, info: AgentInfo | None = None
    ) -> None:
        agent = self._agent(agent_id)
        if self._books.update_agent(agent, total, info):
            self._schedule.agents[agent] = None
            self._changed(ops.UpdateAgent.of, agent.info, agent.total)

    def remove_agent(self, agent_id: str) -> None:
        agent = self._agent(agent_id)
        self._books.remove_agent(agent)
        self._schedule.forget(agent)
        self._changed(ops.RemoveAgent, agent_id)

    def activate_agent(self, agent_id: str) -> None:
        agent = self._agent(agent_id)
        self._books.agents.describe(agent, agent.info, True)
        self._changed(ops.ActivateAgent, agent_id)

    def deactivate_agent(self, agent_id: str) -> None:
        agent = self._agent(agent_id)
        self._books.agents.describe(agent, agent.info, False)
        self._changed(ops.DeactivateAgent, agent_id)

    def set_allow_list(self, hostnames: Collection[str] | None) -> None:
        self._books.agents.set_allow_list(hostnames)
        self._changed(ops.SetAllowList.of, hostnames)

    def convert(self, agent_id: str, consumed: Resources, converted: Resources) -> None:
        """An operator's reservation or volume, made from what is free."""
        self._books.offers.convert_free(self._agent(agent_id), (consumed, converted))
        self._changed(ops.ConvertFree, agent_id, consumed, converted)

    # Roles

    def set_weight(self, role: str, weight: float) -> None:
        self.check_weight(role, weight)
        self._books.set_weight(role, weight)
        self._changed(ops.SetWeight, role, weight)

    def set_quotas(self, quotas: Sequence[Quota]) -> None:
        """Changes these roles' quota together, and leaves the others' alone."""
        for _ in self.check_quotas_in_slices(quotas, force=True):
            pass
        self._books.set_quotas({quota.role: in_units(quota) for quota in quotas})
        self._changed(ops.SetQuotas, quotas)

    # Offers and tasks

    def decline(self, offers: Sequence[Offer], refuse_seconds: float = 0) -> None:
        """Take back distinct, outstanding offers of one framework."""
        if offers:
            self._books.offers.recover(offers, self._deadline(refuse_seconds), declined=True)
            self._changed(ops.DeclineOffers.of, offers, refuse_seconds)

    def rescind(self, offers: Sequence[Offer]) -> None:
        """Like `decline`, but it says nothing about what the framework wants."""
        if offers:
            self._books.offers.recover(offers)
            self._changed(ops.DeclineOffers.of, offers, 0)

    def accept(
        self,
        offers: Sequence[Offer],
        conversions: Sequence[Conversion],
        launched: Sequence[Resources],
        refuse_seconds: float = 0,
    ) -> None:
        """Apply the conversions in order, put each of `launched` in use, and decline the rest."""
        if not offers:
            raise Refusal("there is no offer to accept")
        self._books.offers.accept(offers, conversions, launched, self._deadline(refuse_seconds))
        self._changed(ops.AcceptOffers.of, offers, conversions, launched, refuse_seconds)

    def use(self, framework_id: str, role: str, agent_id: str, resources: Resources) -> None:
        """A task that came without an offer. It may overcommit the agent."""
        self._books.use(framework_id, role, self._agent(agent_id), resources)
        self._changed(ops.Use, framework_id, role, agent_id, resources)

    def finish(self, framework_id: str, role: str, agent_id: str, resources: Resources) -> None:
        self._books.finish(framework_id, role, self._agent(agent_id), resources)
        self._changed(ops.Finish, framework_id, role, agent_id, resources)

    def answer_inverse(
        self, inverse_offer: InverseOffer, accept: bool | None, refuse_seconds: float = 0
    ) -> None:
        """None stands for rescinding it without an answer."""
        books = self._books
        framework, refusal = self._framework(inverse_offer.framework_id), refusal_nanos(refuse_seconds)
        if framework.inverse_offers.get(inverse_offer.id) != inverse_offer:
            raise Refusal(f"inverse offer {inverse_offer.id} is not outstanding", "conflict")
        books.maintenance.answer(self._agent(inverse_offer.agent_id), framework, accept, self.now, refusal)
        self._changed(ops.AnswerInverse.of, inverse_offer, accept, refuse_seconds)

    def _deadline(self, refuse_seconds: float) -> int | None:
        if not refuse_seconds:
            return None
        return self.now + max(refusal_nanos(refuse_seconds), self._schedule.interval)

    # Pods

    def set_waiting(self, role: str, waiting: bool) -> None:
        """Put a role's queue of pods into the order that `first_queue` reads, or take it out."""
        self._books.set_queue(role, waiting)
        if self._recorder:  # No offer can come of this, so it calls for no cycle.
            self._recorder.write(ops.SetWaiting(role, waiting), self.now)

    def set_nominated(self, role: str, amounts: Quantities) -> None:
        """What the role's nominated pods will take. It counts in shares, and offers leave quota for it."""
        resources = Resources({name: units for name, units in amounts.items() if units}, {})
        self._books.set_nominated(role, resources)
        self._changed(ops.SetNominated, role, resources)

    @property
    def recording(self) -> bool:
        return self._recorder is not None

    def note_pods(self, pod_ids: Sequence[str], explanation: PodExplanation | None) -> None:
        """Keep in the trace how some like pods stand, for `why`. None forgets them."""
        if self._recorder:
            self._recorder.write(ops.NotePods(pod_ids, explanation), self.now)

    def withhold(self, agent_id: str, resources: Resources) -> None:
        """Keep these out of offers and shares, in place of what was withheld before."""
        self._books.withhold(self._agent(agent_id), resources)
        self._changed(ops.Withhold, agent_id, resources)
