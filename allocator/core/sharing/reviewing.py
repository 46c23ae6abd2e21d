"""Looking after the nomination of a unit that cannot start yet: planning it again, or letting it lapse."""

from apportion.allocator.core.sharing import lapsing
from apportion.allocator.core.sharing.amounts import fits
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.nominating import NODES_FOR_FIRST, Nominator
from apportion.allocator.core.sharing.nominations import Nomination
from apportion.allocator.core.sharing.queues import EquivalenceClass, Unit

_VISITS_PER_EARLY_END = 400
"""What planning again may cost. On a small cluster it is done at every early end."""
_MOST_VISITS_SAVED = 20_000


class Reviewer:
    def __init__(self, handle: Handle, nominator: Nominator) -> None:
        self._allocator, self._nodes, self._nominations = handle.allocator, handle.nodes, handle.nominations
        self._planner, self._effort, self._retries = handle.planner, handle.effort, handle.retries
        self._nominator = nominator
        self._visits_saved = 0

    def note_early_end(self) -> None:
        self._retries.note_early_end()
        self._visits_saved = min(_MOST_VISITS_SAVED, self._visits_saved + _VISITS_PER_EARLY_END)

    def is_due(self, nomination: Nomination, unit: Unit, now: int) -> bool:
        """Whether a review could change anything."""
        if nomination.touched or now >= nomination.review_at:
            return True
        ended_early = nomination.early_ends != self._retries.early_ends
        return (unit.group.preempts or ended_early) and not nomination.evicted

    def review(self, nomination: Nomination) -> bool:
        """Returns whether offers were rescinded for it."""
        rescinded = self._nominator.rescinder.rescinded
        self._review(nomination)
        return rescinded != self._nominator.rescinder.rescinded

    def _review(self, nomination: Nomination) -> None:
        unit, now = nomination.unit, self._allocator.now
        assert unit is not None
        touched, nomination.touched = nomination.touched, False
        if touched:
            lapsing.note_progress(self._nodes, nomination, now)
        if not nomination.evicted and self._nominator.preempt(unit):
            return
        if touched and self._is_thwarted(nomination):
            whole = {node: self._allocator.total_of(node).plain for node in nomination.room}
            self._nominator.add(unit, nomination.place, whole, None)
            return
        if nomination.start is None:
            if now >= nomination.lapses_at:
                self._lapse(nomination, unit.group)
                return
        elif (now >= nomination.review_at and now > nomination.start) or self._worth_planning(nomination):
            self._plan_again(nomination, unit)
            return
        if touched or now >= nomination.review_at:
            self._nominator.look_ahead(nomination)

    def _is_thwarted(self, nomination: Nomination) -> bool:
        """Whether all that it waited for has ended and left enough, but newcomers are in its way by other
        means than their size: by a port, an anti-affinity or a part of a GPU. Then whole nodes are kept."""
        if not nomination.waited or any(nomination.in_way.values()) or nomination.shortfalls:
            return False
        return not self._busy_nodes(nomination) and any(map(self._nodes.work, nomination.room))

    def _busy_nodes(self, nomination: Nomination) -> list[str]:
        rooms, place = nomination.room.items(), nomination.place
        return [node for node, room in rooms if not fits(room, self._nodes.room_for(node, None, place))]

    def _worth_planning(self, nomination: Nomination) -> bool:
        ended_early = nomination.early_ends != self._retries.early_ends
        return ended_early and self._visits_saved > 0 and not nomination.evicted

    def _plan_again(self, nomination: Nomination, unit: Unit) -> None:
        visits = self._effort.visits
        breadth = 0 if nomination.evicted else NODES_FOR_FIRST
        found = self._nominator.search(unit, nomination.place, breadth, tuple(nomination.room))
        self._visits_saved = max(-_MOST_VISITS_SAVED, self._visits_saved - self._effort.visits + visits)
        nomination.early_ends = self._retries.early_ends
        if found is None:
            self._nominations.withdraw(nomination)
        elif (found.start, found.room) != (nomination.start, nomination.room) and self._planner.approve(
            unit, found.plan, found.view
        ):
            lacks_quota = found.start == self._allocator.now and nomination.shortfalls
            self._nominator.add(unit, nomination.place, found.room, None if lacks_quota else found.start)
        else:
            self._nominator.look_ahead(nomination)

    def _lapse(self, nomination: Nomination, group: EquivalenceClass) -> None:
        busy = self._busy_nodes(nomination)
        lapsing.give_up(self._nodes, nomination, busy if busy or nomination.shortfalls else nomination.room)
        group.passed_over = False
        self._nominations.withdraw(nomination)
