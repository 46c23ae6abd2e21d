"""Each role's waiting pods and gangs, in equivalence classes."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import reduce
from heapq import heapify, heappop, heappush
from math import inf
from typing import Any, NamedTuple

from apportion.allocator.core.sharing.amounts import common
from apportion.allocator.core.sharing.backoff import Backoff, Patience
from apportion.allocator.core.sharing.protocols import Claimant, QueueingHints, Shape
from apportion.allocator.core.sharing.shortfalls import Shortfall
from apportion.proto.resources.amounts import Quantities, add_into

Rank = tuple[bool, int, float, int]
"""Units take their turns in ascending order of this."""


class Request(NamedTuple):
    """All that decides where a pod or a gang may go."""

    role: str
    priority: int
    shapes: tuple[Shape, ...]
    minimum: int = 1
    topology: str = ""
    beside: str = ""
    """A node in the domain that its gang has taken already."""
    preempts: bool = False
    """Whether it may evict pods of lower priority in its role."""
    apart: Hashable = None
    """Keeps it out of the class of those that differ only in this."""


class Unit:
    """A pod, or the members of a gang that start together."""

    __slots__ = ("group", "pods", "queued", "runtime", "serial")
    group: "EquivalenceClass"

    def __init__(self, serial: int, pods: Sequence[Any], runtime: int | None) -> None:
        self.serial, self.pods = serial, pods
        self.runtime = runtime
        """The longest that it may run, in nanoseconds."""
        self.queued = False
        """False while it is nominated, and once it has left."""

    def rank(self, by_length: bool = False) -> Rank:
        length = 0 if not by_length else inf if self.runtime is None else self.runtime
        return self.group.refused, -self.group.priority, length, self.serial

    def is_ahead_of(self, other: "Unit") -> bool:
        """By priority and age."""
        mine, theirs = self.group, other.group
        if mine.refused == theirs.refused and mine.priority == theirs.priority:
            return self.serial < other.serial
        return self.rank() < other.rank()


_Entry = tuple[int, int, int, Unit]
"""A unit in a heap, by length and age. Its identity tells it from an earlier unit of the same pod."""


class EquivalenceClass:
    """Units with one request. When one of them fits nowhere, the others are not tried."""

    def __init__(self, request: Request) -> None:
        self.request, self.priority, self.preempts = request, request.priority, request.preempts
        self.claimant = Claimant(request.role)
        self.shapes = request.shapes
        self.smallest = self.needs = self.wants = request.shapes[0].requests
        """What no member asks less than, what its minimum asks for, and what all members do."""
        if len(request.shapes) > 1:
            counts = Counter(request.shapes)
            self.shapes = tuple(sorted(counts, key=lambda shape: sorted(shape.requests.items())))
            self.smallest = reduce(common, (shape.requests for shape in self.shapes))
            self.needs = self.wants = _total_of_first(self.shapes, counts, request.minimum)
            if len(request.shapes) > request.minimum:
                self.wants = _total_of_first(self.shapes, counts, len(request.shapes))
        self.has_claims = any(shape.claims for shape in self.shapes)
        self.single = len(request.shapes) == 1 and not request.topology
        """Whether each unit is one pod that can be placed on its own."""
        self.has_hosts, self.hosts_as_of = False, -1
        """Whether it would fit on an empty node, and how many node changes there had been by then."""
        self.count = 0
        """Its units, nominated or not."""
        self.tried = False
        self.awake = True
        """False from a failed try until something happens that could help."""
        self.woken_by: QueueingHints | None = None
        """The hints that woke it, if nothing else has since."""
        self.shortfalls: list[Shortfall] = []
        self.passed_over = False
        """Whether quota has come free since it first fell short, and still was not enough."""
        self.refused = False
        """Slow predicates refused its last unit everywhere, so other classes go first."""
        self.problem = ""
        self.patience = Patience()
        self.nominating, self.preempting = Backoff(), Backoff()
        # Both heaps keep the entries of units that have left until those come to the top.
        self._by_age: list[_Entry] = []
        self._by_length: list[_Entry] = []

    def put(self, unit: Unit) -> None:
        if len(self._by_age) + len(self._by_length) > 4 * self.count + 64:
            for heap in self._by_age, self._by_length:
                heap[:] = sorted({entry for entry in heap if self._has(entry[-1])})
        unit.group, unit.queued = self, True
        heappush(self._by_age, (0, unit.serial, id(unit), unit))
        if unit.runtime is not None:
            heappush(self._by_length, (unit.runtime, unit.serial, id(unit), unit))

    def first(self, by_length: bool = False) -> Unit | None:
        """The oldest that is queued, or the shortest."""
        heap = self._by_length if by_length else self._by_age
        while heap:
            unit = heap[0][-1]
            if self._has(unit):
                return unit
            heappop(heap)
        return self.first() if by_length else None

    def _has(self, unit: Unit) -> bool:
        return unit.queued and unit.group is self

    def run(self, by_length: bool, rival: Rank | None, most: int) -> list[Unit]:
        """Take out the first few, as far as they come before the `rival`. `put` brings one back."""
        units: list[Unit] = []
        while len(units) < most and (unit := self.first(by_length)):
            if units and rival and rival < unit.rank(by_length):
                break
            unit.queued = False
            units.append(unit)
        return units

    def close(self) -> None:
        """Its last unit has left. They point back at it, so only the collector could free the entries."""
        self._by_age, self._by_length = [], []

    def may_backfill(self) -> bool:
        shortest = self.first(by_length=True) if self._by_length else None
        return shortest is not None and shortest.runtime is not None


def _total_of_first(shapes: Iterable[Shape], counts: Counter[Shape], members: int) -> Quantities:
    sums: Quantities = {}
    for shape in shapes:
        if taken := min(members, counts[shape]):
            add_into(sums, shape.requests, taken)
            members -= taken
    return sums


Head = tuple[Rank, int, EquivalenceClass]
"""A class in a heap, by the rank of its first unit."""


class Queue:
    """One role's classes."""

    def __init__(self, role: str) -> None:
        self.claimant = Claimant(role)
        self.classes: dict[Request, EquivalenceClass] = {}
        self.awake: dict[EquivalenceClass, None] = {}
        self.parked: dict[EquivalenceClass, None] = {}
        self.asking = False
        """Whether slow predicates are at work for it."""
        self.turn: Iterator[bool] | None = None
        """What is left of a turn that was cut short. Any change makes it start again."""

    def add(self, request: Request, units: Iterable[Unit]) -> EquivalenceClass:
        group = self.classes.get(request)
        if group is None:
            group = self.classes[request] = EquivalenceClass(request)
            self.awake[group] = None
        for unit in units:
            group.count += 1
            group.put(unit)
            if unit.runtime is not None:  # It may backfill where longer ones could not.
                self.wake(group)
        self.turn = None
        return group

    def remove(self, units: Sequence[Unit]) -> None:
        """They must be of one class."""
        group = units[0].group
        for unit in units:
            unit.queued = False
        group.count -= len(units)
        if group.nominating.failures:
            group.nominating.succeed()
        if not group.count:
            del self.classes[group.request], (self.awake if group.awake else self.parked)[group]
            group.close()

    def in_order(self, parked: list[EquivalenceClass], by_length: bool, until: Unit | None) -> list[Head]:
        """A heap of the classes that are awake and of some `parked` ones, but for those behind `until`.

        It parks those with none queued.
        """
        order = []
        for group in [*self.awake, *parked]:
            unit = group.first(by_length)
            if unit is None:
                self.park(group)
            elif until is None or not until.is_ahead_of(unit):
                order.append((unit.rank(by_length), id(group), group))
        heapify(order)
        return order

    def park(self, group: EquivalenceClass) -> None:
        if group.awake and group.count:
            group.awake, group.woken_by, self.parked[group] = False, None, self.awake.pop(group)

    def wake(self, group: EquivalenceClass, hints: QueueingHints | None = None) -> None:
        group.woken_by = None if group.awake else hints
        if not group.awake and group.count:
            group.awake, self.awake[group], self.turn = True, self.parked.pop(group), None
