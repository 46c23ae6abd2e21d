"""Things to do at a later allocator time, for the master and the simulators."""

from collections import OrderedDict
from collections.abc import Callable

from msgspec import Struct
from sortedcontainers import SortedDict


class Timer(Struct, eq=False):
    deadline: int
    action: Callable[[], None] | None
    """None once it has fired or been cancelled."""


class Timers:
    """Timers that are set in one step mostly share a deadline, so only distinct deadlines are sorted."""

    def __init__(self) -> None:
        self._by_deadline: SortedDict[int, OrderedDict[Timer, None]] = SortedDict()

    def set(self, deadline: int, action: Callable[[], None]) -> Timer:
        timer = Timer(deadline, action)
        alike = self._by_deadline.get(deadline)
        if alike is None:
            alike = self._by_deadline[deadline] = OrderedDict()
        alike[timer] = None
        return timer

    def cancel(self, timer: Timer | None) -> None:
        if timer is not None and timer.action is not None:
            timer.action = None
            alike = self._by_deadline[timer.deadline]
            del alike[timer]
            if not alike:
                del self._by_deadline[timer.deadline]

    def next_deadline(self) -> int | None:
        return self._by_deadline.peekitem(0)[0] if self._by_deadline else None

    def fire_next(self, now: int) -> bool:
        """Fire the earliest timer if it is due. Those with one deadline fire in the order they were set."""
        if not self._by_deadline:
            return False
        deadline, alike = self._by_deadline.peekitem(0)
        if deadline > now:
            return False
        timer = next(iter(alike))
        action = timer.action
        assert action is not None
        self.cancel(timer)
        action()
        return True
