"""Room that is promised to pods, gangs and frameworks that do not fit yet."""

from bisect import insort
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count

from apportion.allocator.core import Allocator
from apportion.allocator.core.sharing.amounts import Amounts, total
from apportion.allocator.core.sharing.backoff import Patience, Retries
from apportion.allocator.core.sharing.protocols import Claimant
from apportion.allocator.core.sharing.queues import Unit
from apportion.allocator.core.sharing.shortfalls import Shortfall
from apportion.proto.resources.amounts import Quantities, add_into

Place = tuple[bool, int]
"""In the queue on a node: those that have evicted go first, and then the oldest."""


@dataclass(slots=True, eq=False)
class Nomination:
    """Room on some nodes, kept for a unit or for a framework."""

    claimant: Claimant
    unit: Unit | None
    """None for a framework's."""
    place: Place
    patience: Patience
    room: dict[str, Quantities]
    start: int | None
    """When the room will be free, if that is known."""
    size: Amounts = field(init=False)
    in_way: dict[str, frozenset[Hashable]] = field(default_factory=dict)
    """By node, the work that was there when it came and has not ended."""
    waited: bool = False
    """Whether any of that work has ended."""
    waits: int = 0
    """How long it waits for some of that work to end."""
    lapses_at: int = 0
    review_at: int = 0
    touched: bool = True
    """Whether any of its nodes has changed since it was last looked at."""
    elsewhere: bool = False
    """Whether room has come elsewhere since then."""
    shortfalls: list[Shortfall] = field(default_factory=list)
    """Of quota, once its room is free."""
    early_ends: int = 0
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
        self._priorities: dict[Claimant, dict[int, int]] = {}
        self._allocator, self._retries = allocator, retries
        self._serials = count()

    def __bool__(self) -> bool:
        return bool(self.of)

    def __iter__(self) -> Iterator[Nomination]:
        return chain.from_iterable(self.of.values())

    def next_place(self, evicted: bool = False) -> Place:
        return not evicted, next(self._serials)

    def lowest_priority(self, claimant: Claimant) -> int | None:
        """Among a queue's nominations that another could displace."""
        priorities = self._priorities.get(claimant)
        return min(priorities) if priorities else None

    def add(self, nomination: Nomination) -> None:
        nomination.size = total(nomination.room.values())
        self.of.setdefault(nomination.claimant, {})[nomination] = None
        for node in nomination.room:
            insort(self.on.setdefault(node, []), nomination, key=lambda each: each.place)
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
        self.changed.update(dict.fromkeys(nomination.room))
        if nomination.unit:
            self._allocator.set_nominated(nomination.claimant.role, dict(amounts))
        if nomination.unit and not nomination.evicted:
            priorities = self._priorities.setdefault(nomination.claimant, {})
            priority = nomination.unit.group.priority
            priorities[priority] = priorities.get(priority, 0) + sign
            if not priorities[priority]:
                del priorities[priority]
