"""Starting what fits now: on open room, on the room of its own nomination, or as backfill."""

from contextlib import nullcontext
from itertools import chain

from apportion.allocator.core.sharing.amounts import Amounts, common, fits, less, total
from apportion.allocator.core.sharing.backoff import Effort
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.nominations import Nomination
from apportion.allocator.core.sharing.protocols import Binding, Plan
from apportion.allocator.core.sharing.queues import EquivalenceClass, Queue, Unit
from apportion.allocator.core.sharing.shortfalls import eased

_NODES_TO_BACKFILL = 8
"""For each member: how many nodes with kept room the placer is shown."""
_AS_IT_IS = nullcontext()


class Starter:
    """Finds nodes for a unit that quota allows, and hands the result to the host."""

    def __init__(self, handle: Handle) -> None:
        self._allocator, self._placer, self._host = handle.allocator, handle.placer, handle.host
        self._nodes, self._nominations, self._shares = handle.nodes, handle.nominations, handle.shares
        self._planner, self._effort = handle.planner, handle.effort
        self._pods: list[object] = []
        self._bindings: list[Binding] = []
        """Plain pods that the placer has bound, until `flush` hands them over together."""

    def is_plain(self, unit: Unit) -> bool:
        """Whether nothing but the placer has a say in where the pods of its class go."""
        group, free = unit.group, not (self._nodes.kept or self._planner.has_predicates)
        if not (free and group.single) or self._shares.headroom(group.claimant):
            return False
        return not (group.has_claims and self._host.trespass(unit))

    def start_plain(self, queue: Queue, group: EquivalenceClass, units: list[Unit]) -> int:
        """Bind as many as fit of a run of plain pods, and put back the rest. Returns how many."""
        group.shortfalls, group.problem, bindings = [], "", []
        self._count_search(group)
        try:
            bindings = self._placer.place_many(group.shapes[0], len(units), self._allocator.now / 1e9)
        finally:
            self._effort.visits += Effort.PER_TRY * max(1, len(bindings))
            for unit in units[len(bindings) :]:
                group.put(unit)
            if started := units[: len(bindings)]:
                queue.remove(started)
                self._pods += [unit.pods[0] for unit in started]
                self._bindings += bindings
        return len(bindings)

    def flush(self) -> None:
        """Must come between `start_plain` and any reading of the books."""
        if self._pods:
            pods, bindings, self._pods, self._bindings = self._pods, self._bindings, [], []
            self._host.start(pods, bindings)
            self._nodes.sync(books=True, placed=True)

    def start(self, queue: Queue, unit: Unit, nomination: Nomination | None = None) -> bool:
        group = unit.group
        end = None if unit.runtime is None else self._allocator.now + unit.runtime
        if nomination is None:
            group.shortfalls = self._shares.shortfalls(group.claimant, group.needs, end)
            if group.shortfalls:
                return False
        self._effort.visits += Effort.PER_TRY
        group.problem = self._host.trespass(unit) if group.has_claims else ""
        if group.problem:
            return False
        borrowed = self._borrowable(unit, end, nomination) if self._nodes.kept else {}
        lacking = {} if group.single else less(group.needs, total(borrowed.values()))
        if lacking and not self._placer.has_total_room_for(lacking):
            return False
        with self._placer.lending(borrowed) if borrowed else _AS_IT_IS:
            plan = self._plan(unit, end, nomination, list(borrowed))
        if plan is None:
            return False
        used = sorted(borrowed.keys() & {each.node for each in plan.assignments}) if borrowed else []
        for node in used:
            self._placer.add_free(node, borrowed[node])
            self._nodes.touch(node)
        if nomination:
            self._nominations.remove(nomination)
        elif used:
            self._host.count("backfills")
        queue.remove([unit])
        self._effort.visits += Effort.PER_TRY * (len(plan.assignments) - 1)
        self._host.commit(unit, plan)
        if self._nominations or nomination:
            self._nodes.sync()
        return True

    def _plan(
        self, unit: Unit, end: int | None, nomination: Nomination | None, first: list[str]
    ) -> Plan | None:
        """One that quota and slow predicates allow, on the `first` nodes if those will do."""
        group, placer = unit.group, self._placer
        self._count_search(group)
        plan = (first and self._planner.plan(unit, placer, first)) or self._planner.plan(unit, placer)
        if plan is None:
            return None
        if (nomination or group.wants is not group.needs) and self._over_quota(unit, plan, end, nomination):
            return None
        return plan if self._planner.approve(unit, plan, placer) else None

    def _count_search(self, group: EquivalenceClass) -> None:
        """A gang's goes through all nodes, and so does the first for a class."""
        if not (group.single and group.tried):
            self._effort.visits += self._nodes.visits_to_all()
        group.tried = True

    def _over_quota(self, unit: Unit, plan: Plan, end: int | None, nomination: Nomination | None) -> bool:
        group = unit.group
        size = (
            group.needs
            if group.wants is group.needs
            else total([each.shape.requests for each in plan.assignments])
        )
        shortfalls = self._shares.shortfalls(
            group.claimant, size, end, nomination.place if nomination else None
        )
        if nomination is None:
            group.shortfalls = shortfalls
        else:
            if eased(nomination.shortfalls, shortfalls):
                nomination.lapses_at = self._allocator.now + nomination.waits
            nomination.shortfalls = shortfalls
        return bool(shortfalls)

    def _borrowable(self, unit: Unit, end: int | None, nomination: Nomination | None) -> dict[str, Amounts]:
        """Kept room that it may use: its own, and others' if it will be gone before they start."""
        borrowed: dict[str, Amounts] = {}
        kept, own = self._nodes.kept, nomination.room if nomination else {}
        most = len(own) + _NODES_TO_BACKFILL * len(unit.pods)
        for node in chain(own, kept if end is not None else ()):
            if node not in kept or node in borrowed:
                continue
            if node not in own and self._nominations.on[node][0].outlasts(end):
                continue
            if nomination and node in own:
                room = self._room_of(nomination, node, end)
            else:
                room = self._nodes.room_for(node, end)
            more = less(room, less(self._nodes.free(node).plain, kept[node]))
            if more and fits(unit.group.smallest, room):
                borrowed[node] = more
                if len(borrowed) >= most:
                    break
        return borrowed

    def _room_of(self, nomination: Nomination, node: str, end: int | None) -> Amounts:
        """A gang may gather on one of its nodes, but not on room for which a later nomination has evicted."""
        room = self._nodes.room_for(node, end, nomination.place)
        if len(nomination.room) > 1:
            for other in self._nominations.on[node]:
                if other.evicted and other.place > nomination.place:
                    return common(room, nomination.room[node])
        return room
