"""The order in which assigned pods are bound, since the daemon decides faster than the API server binds."""

import heapq
from itertools import count
from typing import Generic, TypeVar

import trio

_T = TypeVar("_T")


class BindingQueue(Generic[_T]):
    """Higher priorities go first, and within one the roles take turns, so a flood holds up no others."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, int, _T]] = []
        self._available = trio.Semaphore(0)
        self._serials = count()
        self._turns: dict[int, int] = {}
        """For each priority, the turn that is being served."""
        self._last_turns: dict[tuple[int, str], int] = {}

    def put(self, item: _T, role: str, priority: int) -> None:
        turn = max(self._turns.get(priority, 0), self._last_turns.get((priority, role), 0)) + 1
        self._last_turns[priority, role] = turn
        heapq.heappush(self._heap, (-priority, turn, next(self._serials), item))
        self._available.release()

    async def take(self) -> _T:
        await self._available.acquire()
        rank, turn, _, item = heapq.heappop(self._heap)
        self._turns[-rank] = turn
        if not self._heap:
            self._turns, self._last_turns = {}, {}
        return item

    def idle_takers(self) -> int:
        return self._available.statistics().tasks_waiting
