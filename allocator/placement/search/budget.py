"""Bounding the memory of cached columns."""

from collections import deque
from typing import Protocol

_MOST_CELLS = 2_000_000
_CELLS_PER_ENTRY = 500


class Cached(Protocol):
    counted: bool

    def forget(self) -> None: ...


class CacheBudget:
    """Has the oldest entries forget their columns when there are too many."""

    def __init__(self) -> None:
        self._entries: deque[tuple[Cached, int]] = deque()
        self._cells = 0

    def spend(self, entry: Cached, cells: int) -> None:
        if entry.counted:
            return
        cells += _CELLS_PER_ENTRY
        self.shrink(_MOST_CELLS - cells)
        entry.counted = True
        self._entries.append((entry, cells))
        self._cells += cells

    def shrink(self, most: int) -> None:
        while self._entries and self._cells > most:
            oldest, freed = self._entries.popleft()
            oldest.counted = False
            oldest.forget()
            self._cells -= freed
