"""Each role's waiting pods, by priority and then by age."""

import heapq
from collections import Counter, OrderedDict
from collections.abc import Hashable, Mapping
from typing import Literal

from apportion.allocator.master.pods.placer import Prospects, Shape
from apportion.allocator.master.pods.records import PodRecord
from apportion.allocator.master.pods.scouting import Rank, Scout

Unit = tuple[PodRecord, ...]
"""One pod, or a gang."""
Cause = Literal["room", "others", "quota"]
"""What a parked line waits for: room on one node; any change, for gangs and some filters; or quota."""


class Line:
    """Units that are placed alike, oldest first. When the first fits nowhere, none of them is tried."""

    __slots__ = ("cause", "key", "note", "priority", "requests", "shapes", "suspect", "units")

    def __init__(self, key: Hashable, unit: Unit) -> None:
        self.key = key
        self.units: OrderedDict[int, Unit] = OrderedDict()
        """By the serial of the first pod."""
        spec = unit[0].template.spec
        self.priority = spec.priority
        self.requests: Mapping[str, int] = spec.resources.plain
        """Of one unit."""
        self.shapes: tuple[Shape, ...] = (unit[0].template.shape,)
        if len(unit) > 1:
            self.priority = max(pod.template.spec.priority for pod in unit)
            self.requests = sum((Counter(pod.template.spec.resources.plain) for pod in unit), Counter())
            self.shapes = tuple(dict.fromkeys(pod.template.shape for pod in unit))
        self.cause: Cause | None = None
        """Set while it is parked."""
        self.suspect = False
        """Slow predicates refused its last unit everywhere, so other lines go first."""
        self.note = ""

    def first(self) -> Unit:
        return next(iter(self.units.values()))

    def rank(self) -> Rank:
        return self.suspect, -self.priority, next(iter(self.units))

    def within(self, allowance: Mapping[str, int] | None) -> bool:
        if allowance is None:
            return True
        return all(units <= allowance.get(name, units) for name, units in self.requests.items())


class Queue:
    def __init__(self, role: str) -> None:
        self.role = role
        self.lines: dict[Hashable, Line] = {}
        self.parked: dict[Cause, dict[Line, None]] = {"room": {}, "others": {}, "quota": {}}
        self.listed = False
        """Whether the core has it in the order."""
        self.asking = False
        """Whether slow predicates are at work for it."""
        self._ready: list[tuple[Rank, int, Line]] = []
        self._pushes = 0
        self._scout = Scout()
        self._scouted: tuple[Line, int] | None = None
        """The line that the scout woke last, with its first serial then."""

    def add(self, unit: Unit, alone: bool = False) -> Line:
        head = unit[0]
        key = head.serial if alone or len(unit) > 1 else (head.template.shape, head.template.principal)
        line = self.lines.get(key) or self.lines.setdefault(key, Line(key, unit))
        line.units[head.serial] = unit
        if len(line.units) == 1:
            self._push(line)
        for pod in unit:
            pod.line = line
        return line

    def remove(self, line: Line, unit: Unit) -> None:
        del line.units[unit[0].serial]
        for pod in unit:
            pod.line = None
        if not line.units:
            del self.lines[line.key]
            self._unpark(line)

    def first(self) -> Line | None:
        """The line whose turn it is. Entries that are out of date are put right as they come up."""
        if self._scouted and (self._scouted[0].cause or self._scouted[1] not in self._scouted[0].units):
            self._scout_on()
        ready = self._ready
        while ready:
            (suspect, _, serial), _, line = ready[0]
            if line.cause or not line.units:
                heapq.heappop(ready)
            elif len(ready) == 1 or (serial in line.units and suspect == line.suspect):
                return line
            else:
                heapq.heappop(ready)
                self._push(line)
        return None

    def park(self, line: Line, cause: Cause) -> None:
        self._unpark(line)
        line.cause = cause
        self.parked[cause][line] = None
        if cause == "room":
            self._scout.add(line)

    def wake(self, line: Line) -> None:
        if line.cause:
            self._unpark(line)
            self._push(line)

    def look_for_room(self, prospects: Prospects) -> bool:
        """Returns whether a line woke. The next wakes when that one has been tried."""
        self._scout.start(prospects)
        self._scout_on()
        return self._scouted is not None

    def all_parked(self) -> list[Line]:
        return [line for lines in self.parked.values() for line in lines]

    def _scout_on(self) -> None:
        line = self._scout.next()
        self._scouted = (line, next(iter(line.units))) if line else None
        if line:
            self.wake(line)

    def _unpark(self, line: Line) -> None:
        if line.cause == "room":
            self._scout.remove(line)
        if line.cause:
            del self.parked[line.cause][line]
            line.cause = None

    def _push(self, line: Line) -> None:
        self._pushes += 1
        if len(self._ready) > 2 * len(self.lines) + 64:  # Lines were deleted behind one that keeps its place.
            live = {entry[2]: entry for entry in self._ready if entry[2].units and not entry[2].cause}
            self._ready[:] = sorted(live.values())
        heapq.heappush(self._ready, (line.rank(), self._pushes, line))
