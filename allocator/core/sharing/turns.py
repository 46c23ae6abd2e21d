"""Whose turn it is: nominees first, and then the roles in the order of share ÷ weight."""

from collections.abc import Iterator
from heapq import heappop, heapreplace
from math import inf

from apportion.allocator.core.sharing.backoff import SECOND
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.nominating import Nominator
from apportion.allocator.core.sharing.queues import EquivalenceClass, Head, Queue, Rank, Unit
from apportion.allocator.core.sharing.reviewing import Reviewer
from apportion.allocator.core.sharing.starting import Starter
from apportion.allocator.core.sharing.waking import woke_in_vain

_LONGEST_RUN = 128


class Turns:
    """Gives each nominee and each queue its tries, until the step's effort is spent."""

    def __init__(self, handle: Handle, nominator: Nominator, reviewer: Reviewer) -> None:
        self._allocator, self._host, self._queues = handle.allocator, handle.host, handle.queues
        self._nominations, self._effort = handle.nominations, handle.effort
        self._starter, self._nominator, self._reviewer = Starter(handle), nominator, reviewer
        self._alone, self._run_length = False, 1
        """A role that alone wants a turn starts alike pods in runs, which grow while all of them fit."""

    def serve_nominees(self, make_way: bool) -> bool:
        """Start or review each. With `make_way`, one waits while a more urgent pod of its role is untried.

        Returns whether any did.
        """
        now, waited = self._allocator.now, False
        failed: set[EquivalenceClass] = set()
        untried: dict[Queue, float] = {}
        self._effort.visits += min(len(self._nominations.for_unit) // 8, 1000)
        for unit, nomination in self._nominations.of_units():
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
                    untried[queue] = _most_urgent_untried(queue)
                if untried[queue] > group.priority:
                    waited = True
                    continue
            elsewhere, nomination.elsewhere = nomination.elsewhere and group not in failed, False
            try:
                if elsewhere or nomination.touched or nomination.shortfalls:
                    if self._starter.start(queue, unit, nomination):
                        continue
                    if len(unit.pods) == 1 and unit.runtime is None and not nomination.shortfalls:
                        failed.add(group)
                if self._reviewer.is_due(nomination, unit, now) and self._reviewer.review(nomination):
                    break  # Offers were rescinded, and what is left of them may spare others.
            except Exception as error:
                self._give_up(unit, error)
        return waited

    def serve_queues(self) -> None:
        allocator, waiting = self._allocator, {}
        for role, queue in self._queues.items():
            if not queue.asking and (queue.awake or self._nominator.has_candidates(queue)):
                waiting[role] = queue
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
            nominee = None if by_length else self._nominations.first_unit(queue.claimant)
            self._starter.flush()
            parked = self._nominator.candidates(queue, first=not by_length)
            order = queue.in_order(parked, by_length, nominee)
            while order and not queue.asking:
                rank, _, group = order[0]
                if (unit := group.first(by_length)) is None:
                    queue.park(heappop(order)[2])
                elif len(order) > 1 and unit.rank(by_length) != rank:
                    heapreplace(order, (unit.rank(by_length), id(group), group))
                elif nominee and nominee.is_ahead_of(unit):
                    break
                else:
                    if not self._try(queue, unit, by_length, _rival(order, nominee)):
                        heappop(order)
                    elif not by_length and unit in self._nominations.for_unit:
                        nominee = unit
                    yield True

    def _try(self, queue: Queue, unit: Unit, by_length: bool, rival: Rank | None) -> bool:
        """Start it, or else nominate it."""
        try:
            if woke_in_vain(unit.group):
                queue.park(unit.group)
            if unit.group.awake and self._start(queue, unit, by_length, rival):
                return True
            self._starter.flush()
            return not queue.asking and self._nominator.nominate(unit, first=not by_length) is not None
        except Exception as error:
            self._give_up(unit, error)
            return False

    def _start(self, queue: Queue, unit: Unit, by_length: bool, rival: Rank | None) -> bool:
        """With any alike that come before the `rival`. A class of which none can start is parked."""
        group, plain = unit.group, self._starter.is_plain(unit)
        if plain:
            most = self._run_length if self._alone else 1
            started = self._starter.start_plain(queue, group, group.run(by_length, rival, most))
            self._run_length = min(_LONGEST_RUN, 4 * most) if started == most else max(1, started)
            if not self._alone:
                self._starter.flush()
        else:
            self._starter.flush()
            started = self._starter.start(queue, unit)
        if started or queue.asking:
            return bool(started)
        if group.woken_by is not None:
            group.woken_by.refresh()  # To spare the others that they woke.
        if plain or by_length or group.first(by_length=True) is unit:
            queue.park(group)
        return False

    def _give_up(self, unit: Unit, error: Exception) -> None:
        """A user's own filter or score must not stop the daemon."""
        self._starter.flush()
        unit.group.problem = f"its policy failed: {type(error).__name__}: {error}"
        self._host.report(unit, unit.group.problem)
        if nomination := self._nominations.for_unit.get(unit):
            self._nominations.withdraw(nomination)
        self._queues[unit.group.request.role].park(unit.group)


def _rival(order: list[Head], nominee: Unit | None) -> Rank | None:
    """What comes next after the class at the top of the heap."""
    rival = nominee.rank() if nominee else None
    for head in order[1:3]:
        if rival is None or head[0] < rival:
            rival = head[0]
    return rival


def _most_urgent_untried(queue: Queue) -> float:
    highest = -inf
    for group in queue.awake:
        if group.priority > highest and group.first():
            highest = group.priority
    return highest
