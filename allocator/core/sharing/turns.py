"""Whose turn it is: nominees first, and then the roles in the order of share ÷ weight."""

from collections.abc import Callable, Iterator
from heapq import heappop, heapreplace
from math import inf

from apportion.allocator.core.sharing.backoff import SECOND
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.nominating import Nominator
from apportion.allocator.core.sharing.queues import EquivalenceClass, Head, Queue, Rank, Unit
from apportion.allocator.core.sharing.reviewing import Reviewer
from apportion.allocator.core.sharing.starting import Starter

_LONGEST_RUN = 128


class Turns:
    """Gives each nominee and each queue its tries, until the step's effort is spent."""

    def __init__(self, handle: Handle, nominator: Nominator, reviewer: Reviewer) -> None:
        self._allocator, self._host, self._queues = handle.allocator, handle.host, handle.queues
        self._nodes, self._nominations, self._effort = handle.nodes, handle.nominations, handle.effort
        self._starter, self._nominator, self._reviewer = Starter(handle), nominator, reviewer
        self._alone, self._run_length = False, 1
        """A role that alone wants a turn starts alike pods in runs, which grow while all of them fit."""

    def serve_nominees(self, make_way: bool) -> bool:
        """Start or review each. With `make_way`, one waits while a more urgent pod of its role is untried.

        Returns whether any did.
        """
        now, failed, waited = self._allocator.now, set[EquivalenceClass](), False
        untried: dict[Queue, float] = {}
        self._effort.visits += min(len(self._nominations.for_unit) // 8, 1000)
        for unit, nomination in sorted(self._nominations.for_unit.items(), key=lambda each: each[1].place):
            group, queue = unit.group, self._queues[unit.group.claimant.role]
            if self._effort.spent:
                break
            if self._nominations.for_unit.get(unit) is not nomination:
                continue
            if queue.asking:
                nomination.review_at = max(nomination.review_at, now + SECOND)
                continue
            if make_way and not nomination.evicted:
                if queue not in untried:
                    untried[queue] = max(
                        (each.priority for each in queue.awake if each.first()), default=-inf
                    )
                if untried[queue] > group.priority:
                    waited = True
                    continue
            elsewhere, nomination.elsewhere = nomination.elsewhere and group not in failed, False
            if elsewhere or nomination.touched or nomination.shortfalls:
                if self._guarded(unit, self._starter.start, queue, unit, nomination):
                    continue
                if len(unit.pods) == 1 and unit.runtime is None and not nomination.shortfalls:
                    failed.add(group)
            due = self._reviewer.is_due(nomination, unit, now)
            if due and self._guarded(unit, self._reviewer.review, nomination):
                break  # Offers were rescinded, and what is left of them may spare others.
        return waited

    def serve_queues(self) -> None:
        allocator, candidates = self._allocator, self._nominator.candidates
        waiting = {
            role: queue
            for role, queue in self._queues.items()
            if not queue.asking and (queue.awake or (queue.parked and candidates(queue, first=True)))
        }
        self._alone = len(waiting) == 1
        for role in waiting:
            allocator.set_waiting(role, True)
        while waiting:
            role = (
                next(iter(waiting))
                if len(waiting) == 1 or self._effort.spent
                else allocator.first_queue() or ""
            )
            queue = waiting[role]
            if not self._effort.spent:
                queue.turn = queue.turn or self._turn(queue)
                if next(queue.turn, False):
                    continue
                queue.turn = None
            allocator.set_waiting(role, False)
            del waiting[role]
        self._starter.flush()

    def _turn(self, queue: Queue) -> Iterator[bool]:
        """By priority and age as far as the first nomination, and behind that shortest first."""
        for by_length in False, True:
            nominations = () if by_length else self._nominations.of.get(queue.claimant, ())
            nominee = min([each.unit.rank() for each in nominations if each.unit], default=None)
            self._starter.flush()
            parked = self._nominator.candidates(queue, first=not by_length) if queue.parked else []
            order = queue.in_order(parked, by_length)
            while order and not queue.asking:
                rank, _, group = order[0]
                if (unit := group.first(by_length)) is None:
                    queue.park(heappop(order)[2])
                elif len(order) > 1 and unit.rank(by_length) != rank:
                    heapreplace(order, (unit.rank(by_length), id(group), group))
                elif nominee and nominee < unit.rank():
                    break
                else:
                    rival = _rival(order, nominee)
                    if not self._guarded(unit, self._serve, queue, unit, by_length, rival):
                        heappop(order)
                    elif not by_length and unit in self._nominations.for_unit:
                        nominee = unit.rank()
                    yield True

    def _serve(self, queue: Queue, unit: Unit, by_length: bool, rival: Rank | None) -> bool:
        """Start it, with any alike that come before the `rival`, or else nominate it."""
        group = unit.group
        if group.awake and self._starter.is_plain(unit):
            most = self._run_length if self._alone else 1
            started = self._starter.start_plain(queue, group, group.run(by_length, rival, most))
            self._run_length = min(_LONGEST_RUN, 4 * most) if started == most else max(1, started)
            if not (started and self._alone):
                self._starter.flush()
            if started:
                return True
            queue.park(group)
        else:
            self._starter.flush()
            if group.awake and self._starter.start(queue, unit):
                return True
            if queue.asking:
                return False
            if by_length or group.first(by_length=True) is unit:
                queue.park(group)
        return self._nominator.nominate(unit, first=not by_length) is not None

    def _guarded(self, unit: Unit, step: Callable[..., object], *arguments: object) -> bool:
        try:
            return bool(step(*arguments))
        except Exception as error:  # A user's own filter or score must not stop the daemon.
            self._starter.flush()
            unit.group.problem = f"its policy failed: {type(error).__name__}: {error}"
            self._host.report(unit, unit.group.problem)
            if nomination := self._nominations.for_unit.get(unit):
                self._nominations.withdraw(nomination)
            self._queues[unit.group.request.role].park(unit.group)
            return False


def _rival(order: list[Head], nominee: Rank | None) -> Rank | None:
    """What comes next after the class at the top of the heap."""
    second = min(order[1:3])[0] if len(order) > 1 else None
    return min(second, nominee) if second and nominee else second or nominee
