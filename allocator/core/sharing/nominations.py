"""Room that is promised to pods, gangs and frameworks that do not fit yet."""

from bisect import insort
from collections.abc import Hashable, Iterator
from itertools import chain, count
from operator import attrgetter

from apportion.allocator.core import Allocator
from apportion.allocator.core.sharing.amounts import Amounts, total
from apportion.allocator.core.sharing.backoff import Patience, Retries
from apportion.allocator.core.sharing.protocols import Claimant
from apportion.allocator.core.sharing.queues import Unit
from apportion.allocator.core.sharing.shortfalls import Shortfall
from apportion.proto.resources.amounts import Quantities, add_into

Place = tuple[bool, int]
"""In the queue on a node: those that have evicted go first, and then the oldest."""
BY_PLACE = attrgetter("place")


class Nomination:
    """Room on some nodes, kept for a unit or for a framework."""

    def __init__(
        self,
        claimant: Claimant,
        unit: Unit | None,
        place: Place,
        patience: Patience,
        room: dict[str, Quantities],
        start: int | None,
    ) -> None:
        """A framework's has no `unit`. The `start` is when the room will be free, if that is known."""
        self.claimant, self.unit, self.place, self.patience = claimant, unit, place, patience
        self.room, self.start = room, start
        self.size: Amounts = total(room.values())
        self.in_way: dict[str, frozenset[Hashable]] = {}
        """By node, the work that was there when it came and has not ended."""
        self.waited = False
        """Whether any of that work has ended."""
        self.waits = 0
        """How long it waits for some of that work to end."""
        self.lapses_at = self.review_at = 0
        self.touched = True
        """Whether any of its nodes has changed since it was last looked at."""
        self.clear: bool | None = None
        """For a framework's, whether its room is free or on offer. None until asked after a change."""
        self.elsewhere = False
        """Whether room has come elsewhere since then."""
        self.shortfalls: list[Shortfall] = []
        """Of quota, once its room is free."""
        self.early_ends = 0
        """How many pods had ended early when it was planned."""

    @property
    def evicted(self) -> bool:
        return not self.place[0]

    @property
    def ends_at(self) -> int | None:
        runtime = self.unit.runtime if self.unit else None
        return None if self.start is None or runtime is None else self.start + runtime

    def outlasts(self, end: int | None) -> bool:
        """Whether work that ends then would still be there at its start."""
        return end is None or self.start is None or end > self.start


class Nominations:
    """All nominations, by node, by claimant and by unit."""

    def __init__(self, allocator: Allocator, retries: Retries) -> None:
        self.on: dict[str, list[Nomination]] = {}
        """In the order of their places."""
        self.of: dict[Claimant, dict[Nomination, None]] = {}
        self.for_unit: dict[Unit, Nomination] = {}
        self.amounts: dict[Claimant, Quantities] = {}
        self.changed: dict[str, None] = {}
        """The nodes whose nominations have changed since `Nodes` last looked."""
        self.version = 0
        """Goes up at each change."""
        self._priorities: dict[Claimant, dict[int, int]] = {}
        self._allocator, self._retries = allocator, retries
        self._serials = count()

    def __bool__(self) -> bool:
        return bool(self.of)

    def __iter__(self) -> Iterator[Nomination]:
        return chain.from_iterable(self.of.values())

    def next_place(self, evicted: bool = False) -> Place:
        return not evicted, next(self._serials)

    def of_units(self) -> list[tuple[Unit, Nomination]]:
        """In the order of their places."""
        return [(each.unit, each) for each in sorted(self.for_unit.values(), key=BY_PLACE) if each.unit]

    def first_unit(self, claimant: Claimant) -> Unit | None:
        """Of a queue's nominees, by priority and age."""
        first = None
        for each in self.of.get(claimant, ()):
            if each.unit and (first is None or each.unit.is_ahead_of(first)):
                first = each.unit
        return first

    def lowest_priority(self, claimant: Claimant) -> int | None:
        """Among a queue's nominations that another could displace."""
        priorities = self._priorities.get(claimant)
        return min(priorities) if priorities else None

    def add(self, nomination: Nomination) -> None:
        self.of.setdefault(nomination.claimant, {})[nomination] = None
        for node in nomination.room:
            insort(self.on.setdefault(node, []), nomination, key=BY_PLACE)
        if nomination.unit:
            self.for_unit[nomination.unit] = nomination
        self._count(nomination, 1)

    def remove(self, nomination: Nomination) -> None:
        del self.of[nomination.claimant][nomination]
        for node in nomination.room:
            self.on[node].remove(nomination)
            if not self.on[node]:
                del self.on[node]
        if nomination.unit:
            del self.for_unit[nomination.unit]
        self._count(nomination, -1)
        if not self.of[nomination.claimant]:
            del self.of[nomination.claimant], self.amounts[nomination.claimant]
            self._priorities.pop(nomination.claimant, None)

    def withdraw(self, nomination: Nomination) -> None:
        """Its unit waits in its old place again."""
        self.remove(nomination)
        if nomination.unit:
            nomination.unit.group.put(nomination.unit)
        self._retries.note_withdrawal()

    def _count(self, nomination: Nomination, sign: int) -> None:
        amounts = self.amounts.setdefault(nomination.claimant, {})
        add_into(amounts, nomination.size, sign)
        self.version += 1
        self.changed.update(dict.fromkeys(nomination.room))
        if nomination.unit:
            self._allocator.set_nominated(nomination.claimant.role, dict(amounts))
        if nomination.unit and not nomination.evicted:
            priorities = self._priorities.setdefault(nomination.claimant, {})
            priority = nomination.unit.group.priority
            priorities[priority] = priorities.get(priority, 0) + sign
            if not priorities[priority]:
                del priorities[priority]
