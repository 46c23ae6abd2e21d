"""The walk through some claimants in order: depth first, with siblings ranked by a subclass."""

from collections.abc import Iterable
from typing import Protocol

from apportion.allocator.core.roles.tree import Holder, Role, RoleTree

_NO_CHILDREN: "list[Seat]" = []


class Occasion(Protocol):
    """What a walk is for, such as an agent. Only chance depends on it."""

    id: str
    lot: float


class Seat:
    """A holder's place among its siblings, which are sorted by (share, count, name) as last ranked."""

    __slots__ = ("children", "count", "cursor", "holder", "odds", "share", "size")

    def __init__(self, holder: Holder) -> None:
        self.holder = holder
        self.children: list[Seat] = [] if isinstance(holder, Role) else _NO_CHILDREN
        self.size = 0
        """The claimants at or beneath it."""
        self.share = 0.0
        self.count = 0
        self.cursor = 0
        """How many of its children the walk has passed."""
        self.odds: list[float] | None = None
        """The running sum of its children's weights, for drawing them."""

    def precedes(self, other: "Seat") -> bool:
        if self.share != other.share:
            return self.share < other.share
        if self.count != other.count:
            return self.count < other.count
        return self.holder.name < other.holder.name

    def key(self) -> tuple[float, int, str]:
        return self.share, self.count, self.holder.name

    def position(self, child: "Seat", low: int) -> int:
        """Where a child belongs, at `low` or after."""
        children, high = self.children, len(self.children)
        while low < high:
            middle = (low + high) >> 1
            other = children[middle]
            if other.precedes(child):
                low = middle + 1
            else:
                high = middle
        return low

    def seat(self, child: "Seat") -> None:
        self.children.insert(self.position(child, 0), child)
        self.odds = None

    def unseat(self, child: "Seat") -> None:
        del self.children[self.position(child, 0)]
        self.odds = None


class Sorter:
    """Nothing may be added, removed or charged between `first` and the last `next`."""

    def __init__(self, tree: RoleTree) -> None:
        self.root = Seat(tree.root)
        self.takes_shortcuts = True
        """Whether its walks may pass over claimants, or give way to those of a `narrowed` copy."""
        self._tree = tree
        self._scale = tree.scale()
        self._seats: dict[Holder | None, Seat] = {tree.root: self.root}
        self._outdated: dict[Seat, None] = {}
        self._parent: Seat | None = None
        """Of where the walk stands."""

    def add(self, claimant: Holder) -> None:
        self._seat_of(claimant, True)

    def discard(self, claimant: Holder) -> None:
        """It must still be in the tree, if it is in the order."""
        seat = self._seats.get(claimant)
        while seat is not None:
            parent = self._seats.get(seat.holder.parent)
            seat.size -= 1
            if not seat.size and parent is not None:
                parent.unseat(seat)
                del self._seats[seat.holder]
                self._outdated.pop(seat, None)
            seat = parent

    def outdate(self, holder: Holder) -> None:
        """Note that a holder's weight has changed, or that its share and its ancestors' may have fallen."""
        while holder.parent is not None and self.root.size:
            if (seat := self._seats.get(holder)) is not None:
                self._outdated[seat] = None
            holder = holder.parent

    def refresh(self) -> None:
        """Rank again whatever is outdated. Every walk after a change needs this first."""
        scale, self._scale = self._scale, self._tree.scale()
        if scale is not self._scale or len(self._outdated) * 4 > len(self._seats):
            self._sort(self.root)
        else:
            for seat in self._outdated:
                parent = self._seats[seat.holder.parent]
                parent.unseat(seat)
                self._rank(seat)
                parent.seat(seat)
        self._outdated.clear()

    def start(self, salt: str) -> None:
        """Begin a series of walks. Chance depends on this salt, and on each walk's occasion."""
        self.refresh()

    def first(self, occasion: Occasion | None, turn: int) -> Holder | None:
        return self._descend(self.root, 0) if self.root.size else None

    def next(self) -> Holder | None:
        seat = self._parent
        while seat is not None:
            if seat.cursor + 1 < len(seat.children):
                return self._descend(seat, seat.cursor + 1)
            seat = self._seats.get(seat.holder.parent)
        return None

    def next_outside(self, role: Holder) -> Holder | None:
        """Like `next`, but pass over the rest of a role that the walk is in."""
        self._parent = self._seats[role.parent]
        return self.next()

    def narrowed(self, claimants: Iterable[Holder]) -> "Sorter":
        """The same order over only these. It holds for as long as no share falls."""
        sorter = self._empty_copy()
        for claimant in claimants:
            sorter._seat_of(claimant, False)
        sorter._sort(sorter.root)
        return sorter

    def ranking(self, claimants: Iterable[Holder]) -> list[Holder]:
        """Any claimants, in the order of their ranks now. No lots are drawn."""
        return self.narrowed(claimants).claimants_under(self._tree.root)

    def size_under(self, role: Holder | None) -> int:
        seat = self._seats.get(role)
        return 0 if seat is None else seat.size

    def claimants_under(self, role: Holder | None) -> list[Holder]:
        """In the order of their ranks as last worked out."""
        seats, claimants = [self._seats[role]] if role in self._seats else [], []
        while seats:
            seat = seats.pop()
            seats += reversed(seat.children)
            if not seat.children and seat.size:
                claimants.append(seat.holder)
        return claimants

    def _descend(self, seat: Seat, passed: int) -> Holder:
        while seat.children:
            self._parent, seat.cursor = seat, passed
            only_child = len(seat.children) == 1 and self.takes_shortcuts
            seat = seat.children[0] if only_child else self._choose(seat, passed)
            passed = 0
        return seat.holder

    def _seat_of(self, holder: Holder, in_order: bool) -> Seat:
        """Find or make it, and count one more claimant at it and above it."""
        parent = None if holder.parent is None else self._seat_of(holder.parent, in_order)
        seat = self._seats.get(holder)
        if seat is None:
            assert parent is not None
            seat = self._seats[holder] = Seat(holder)
            if in_order:
                self._rank(seat)
                parent.seat(seat)
            else:
                parent.children.append(seat)
        seat.size += 1
        return seat

    def _sort(self, parent: Seat) -> None:
        for seat in parent.children:
            self._rank(seat)
            if seat.children:
                self._sort(seat)
        if len(parent.children) > 1:
            parent.children.sort(key=Seat.key)
        parent.odds = None

    def _rank(self, seat: Seat) -> None:
        """Set the share and count by which it is sorted. Left alone, siblings are in order of name."""

    def _choose(self, parent: Seat, passed: int) -> Seat:
        """The next child, after `passed` others have been chosen in this walk."""
        raise NotImplementedError

    def _empty_copy(self) -> "Sorter":
        return type(self)(self._tree)


class DrfSorter(Sorter):
    """Dominant resource fairness: the sibling with the lowest share ÷ weight goes first.

    Making an offer tells the sorter nothing. It can only raise a rank, so siblings stay sorted by ranks that
    are too low at worst, and one whose count has gone up is moved back when the walk comes to it.
    """

    def _rank(self, seat: Seat) -> None:
        seat.share = self._scale.share(seat.holder) / seat.holder.weight
        seat.count = seat.holder.count

    def _choose(self, parent: Seat, passed: int) -> Seat:
        children = parent.children
        seat, last = children[passed], len(children) - 1
        while passed < last and seat.count != seat.holder.count:
            self._rank(seat)
            del children[passed]
            other = children[last - 1]
            if other.precedes(seat):
                children.append(seat)
            else:
                children.insert(parent.position(seat, passed), seat)
            seat = children[passed]
        return seat
