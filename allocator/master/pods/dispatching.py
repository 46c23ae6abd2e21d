"""Giving queues their turns, and waking the pods that a change could help."""

import sys
from collections.abc import Mapping, Sequence
from heapq import heappop, heappush

from msgspec.structs import replace

from apportion.allocator.core import Cycle, Placement
from apportion.allocator.master.pods import storage
from apportion.allocator.master.pods.ceilings import Ceilings, weighted_parts
from apportion.allocator.master.pods.placer import Binding, Shape
from apportion.allocator.master.pods.pods import Pods
from apportion.allocator.master.pods.queues import Line, Queue
from apportion.allocator.master.pods.scouting import could_help
from apportion.allocator.master.pods.vetting import Vetting
from apportion.proto.messages.agents import PODS

_TRIES_PER_PASS = 5_000


class Dispatcher:
    def __init__(self, pods: Pods, vetting: Vetting | None) -> None:
        self._pods = pods
        self._vetting = vetting
        self._tries_left = 0
        self._quota_checked_at = 0
        self._ceilings = Ceilings(pods)
        self._capping = False
        self._capped: dict[Queue, None] = {}
        """Queues at their ceiling, which stay out of the order until the books change or a tick comes."""
        self._capped_at = 0
        self._offers_made = False

    def allocate(self) -> Cycle | None:
        pods, allocator = self._pods, self._pods.cluster.allocator
        if not (pods.queues and pods.cluster.frameworks):
            # A long pass is cut up to keep the actor responsive. Frameworks would gain by the break.
            self._tries_left = _TRIES_PER_PASS
            self._capping = self._ceilings.gathering = pods.newly_submitted = False
            self._uncap()
            return allocator.allocate(self._place)
        self._ceilings.appetites.note_launches()
        tick = allocator.next_cycle()
        whole = pods.newly_submitted or (tick is not None and tick <= pods.cluster.now)
        if whole or self._capped_at != pods.changes:
            self._uncap()
        if self._offers_made and not (whole or allocator.offer_count()):
            self._offers_made = False
            if self._place_in_declined():
                return Cycle({}, {})
        if not (whole or allocator.triggered):
            return None
        self._tries_left, self._capping, pods.newly_submitted = sys.maxsize, True, False
        self._ceilings.refresh(force=whole)
        cycle = allocator.allocate(self._place)
        if cycle:
            self._offers_made |= whole and bool(cycle.offers)
            self._ceilings.note_cycle(cycle, whole)
            if whole and self._capped and not self._ceilings.gathering:
                self._place_in_leftovers(cycle)
        self._capped_at = pods.changes
        return cycle

    def review(self) -> None:
        """Wake what the news could help, and tell the core which queues want a turn."""
        pods = self._pods
        if pods.queues:
            pods.catch_up()
        self._wake_on_news()
        if self._quota_checked_at != pods.changes:
            self._quota_checked_at = pods.changes
            self._wake_within_quota()
        self._list_queues()

    def _list_queues(self) -> None:
        pods = self._pods
        stirred, pods.stirred = pods.stirred, {}
        for queue in stirred:
            if pods.queues.get(queue.role) is not queue:
                continue
            wants = not (queue.asking or queue in self._capped) and queue.first() is not None
            if wants != queue.listed:
                queue.listed = wants
                pods.cluster.allocator.set_queue(queue.role, wants)
            if not (queue.lines or queue.asking):
                del pods.queues[queue.role]

    def attempt(self, queue: Queue, line: Line) -> Sequence[Binding] | None:
        """Bind the line's first unit in the placer. Failing that, the line is parked or the queue asking."""
        pods, unit = self._pods, line.first()
        bindings: Sequence[Binding] | None = None
        line.note = ""
        try:
            if problem := self._trespass(line):
                line.note = problem
            elif self._vetting:
                bindings = self._vetting.attempt(queue, unit)
            elif len(unit) > 1:
                bindings = pods.placer.place_gang([pod.template.shape for pod in unit])
            elif binding := pods.placer.place(self._shape_for(line)):
                return (binding,)
        except Exception as error:  # A user's own filter or score must not stop the daemon.
            line.note = f"its policy failed: {type(error).__name__}: {error}"
            pods.cluster.note("placement failed", pod=unit[0].id, error=line.note)
        if bindings is None and not queue.asking:
            pods.park(queue, line)
        return bindings

    def _place_in_leftovers(self, cycle: Cycle) -> None:
        """Frameworks have had their chance at every agent, so no ceiling applies to what is still free."""
        self._capping = False
        self._uncap()
        self._pods.cluster.allocator.trigger()
        if second := self._pods.cluster.allocator.allocate(self._place):
            for framework_id, offers in second.offers.items():
                cycle.offers[framework_id] = cycle.offers.get(framework_id, []) + offers
            for framework_id, asks in second.inverse_offers.items():
                cycle.inverse_offers[framework_id] = cycle.inverse_offers.get(framework_id, []) + asks

    def _place_in_declined(self) -> bool:
        """A framework that declines everything without a filter stays ahead, and would get it all again."""
        pods, allocator = self._pods, self._pods.cluster.allocator
        roles = [role for role, queue in pods.queues.items() if queue.listed]
        if not roles or pods.cluster.hold_back_above is not None or self._ceilings.appetites.hungry():
            return False
        self._tries_left, self._capping = sys.maxsize, False
        parts = weighted_parts([(PODS, role) for role in roles], allocator.weights())
        turns = sorted((self._ceilings.share(role) / parts[role], role) for role in roles)
        while turns:
            role = heappop(turns)[1]
            placements = self._place(role, allocator.allowance(role))
            for agent_id, resources, withheld in placements or ():
                allocator.use(PODS, role, agent_id, resources)
                allocator.withhold(agent_id, withheld)
            if placements:
                heappush(turns, (self._ceilings.share(role) / parts[role], role))
            else:
                allocator.set_queue(role, False)
        return True

    def _uncap(self) -> None:
        if self._capped:
            self._pods.stirred |= self._capped
            self._capped = {}
            self._list_queues()

    def _shape_for(self, line: Line) -> Shape:
        """Spread-out pods leave only scraps. While a framework is left with those, the default is to pack."""
        if not self._ceilings.gathering or (template := line.first()[0].template).policy != "default":
            return line.shapes[0]
        return self._pods.placer.shape(replace(template.spec, policy="pack"))

    def _trespass(self, line: Line) -> str:
        for pod in line.first():
            template = pod.template
            if template.spec.claims and (
                problem := storage.trespass(self._pods, template.principal, template.spec)
            ):
                return problem
        return ""

    def _place(self, role: str, allowance: Mapping[str, int] | None) -> list[Placement] | None:
        pods = self._pods
        queue = pods.queues[role]
        pods.catch_up()
        while self._tries_left and not queue.asking and (line := queue.first()):
            self._tries_left -= 1
            if not line.within(allowance):
                queue.park(line, "quota")
                pods.changes += 1
            elif self._capping and not self._ceilings.allows(role, line):
                self._capped[queue] = None
                break
            elif bindings := self.attempt(queue, line):
                unit = line.first()
                queue.remove(line, unit)
                placements = []
                for pod, binding in zip(unit, bindings, strict=True):
                    pods.start(pod, binding)
                    placements.append(
                        Placement(binding.node, pod.template.spec.resources, pods.withheld(binding.node))
                    )
                return placements
        queue.listed = False
        pods.stirred[queue] = None
        return None

    def _wake_on_news(self) -> None:
        pods = self._pods
        prospects = pods.placer.prospects()
        if prospects is None:
            return
        for queue in pods.queues.values():
            for line in [line for line in queue.parked["others"] if could_help(prospects, line)]:
                pods.wake(queue, line)
            if prospects.roomier and queue.parked["room"] and queue.look_for_room(prospects):
                pods.stirred[queue] = None

    def _wake_within_quota(self) -> None:
        pods = self._pods
        for queue in pods.queues.values():
            if queue.parked["quota"]:
                allowance = pods.cluster.allocator.allowance(queue.role)
                for line in [line for line in queue.parked["quota"] if line.within(allowance)]:
                    pods.wake(queue, line)
