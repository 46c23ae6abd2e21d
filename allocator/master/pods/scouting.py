"""Waking lines that wait for room one at a time, since a little room seldom serves more than the first."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from sortedcontainers import SortedDict

from apportion.allocator.master.pods.placer import Prospects

if TYPE_CHECKING:
    from apportion.allocator.master.pods.queues import Line

Rank = tuple[bool, int, int]
"""Lines are served in ascending order of this."""


def could_help(prospects: Prospects, line: "Line") -> bool:
    try:
        return any(map(prospects.help, line.shapes))
    except Exception:  # A user's filter. Trying the pod will report it.
        return True


class Scout:
    """Walks a queue's lines in their order, judging each by the room that is left when it is reached."""

    def __init__(self) -> None:
        self._lines: SortedDict[Rank, Line] = SortedDict()
        self._ranks: dict[Line, Rank] = {}
        self._least: Mapping[str, int] = {}
        """No line asks for less."""
        self._prospects: Prospects | None = None
        self._reached: Rank | None = None

    def add(self, line: "Line") -> None:
        least, requests = self._least if self._lines else line.requests, line.requests
        self._least = {name: min(units, requests[name]) for name, units in least.items() if name in requests}
        rank = self._ranks[line] = line.rank()
        self._lines[rank] = line

    def remove(self, line: "Line") -> None:
        del self._lines[self._ranks.pop(line)]

    def start(self, prospects: Prospects) -> None:
        """A walk that was under way starts again, with both the old news and the new."""
        self._prospects = self._prospects.joined(prospects) if self._prospects else prospects
        self._reached = None

    def next(self) -> "Line | None":
        prospects = self._prospects
        if prospects and prospects.has_room_for(self._least):
            for rank in self._lines.irange(self._reached, inclusive=(False, True)):
                line = self._lines[rank]
                if could_help(prospects, line):
                    self._reached = rank
                    return line
        self._prospects = None
        return None
