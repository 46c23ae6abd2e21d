"""Quota for one resource name, as a tree of budgets whose root stands for the cluster.

left      = limit - consumed
held back = max(guarantee - consumed, held back beneath it)
slack     = held back - held back beneath it
owed      = the slack of a role and of its ancestors
room      = left - what is held back under that limit for others
headroom  = free in the cluster - held back for the top-level roles
"""


class Budget:
    """Amounts are Python's integers, because a cluster's memory overflows 64 bits."""

    __slots__ = (
        "beneath", "consumed", "depth", "free", "guarantee", "held_back", "limit", "name", "nominated",
        "parent", "promised_beneath", "role",
    )  # fmt: skip

    def __init__(self, role: str, name: str, parent: "Budget | None", consumed: int, nominated: int) -> None:
        self.role = role
        self.name = name
        self.parent = parent
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.guarantee = 0
        self.promised_beneath = 0
        """The sum of its children's guarantees. A child without one passes on its own children's."""
        self.limit: int | None = None
        self.consumed = consumed
        self.nominated = nominated
        """What nominated pods in the subtree are going to take. Offers leave room for it."""
        self.held_back = self.beneath = 0
        self.free = 0
        """At the root only, and only while some role has a guarantee of this name."""

    def left(self) -> int | None:
        """What the limit leaves or, at the root, what is free. None if that bounds nothing."""
        if self.parent is None:
            return self.free if self.beneath else None
        return None if self.limit is None else self.limit - self.consumed

    def room(self, owed: int) -> int | None:
        """What is left for a claimant to whom `owed` of what is held back here is due. It may be negative."""
        left = self.left()
        return None if left is None else left - (self.held_back or self.beneath) + owed

    def owed(self) -> int:
        owed, budget = 0, self
        while budget.parent is not None:
            owed += budget.held_back - budget.beneath
            budget = budget.parent
        return owed

    def allowance(self, with_owed: bool, depth: int) -> int | None:
        """The most that may be offered here, by the budgets at `depth` and deeper. None is unbounded."""
        most, owed, budget = None, 0, self
        while budget.depth >= depth:
            is_root = budget.parent is None
            if budget.held_back:
                owed += budget.held_back - budget.beneath
            room = budget.room(0 if is_root else owed)
            if room is not None:
                room = max(0, room - budget.nominated)
                if is_root and with_owed:
                    room += owed  # Even where the cluster cannot meet every guarantee.
                if most is None or room < most:
                    most = room
            if budget.parent is None:
                break
            budget = budget.parent
        return most

    def consume(self, units: int) -> None:
        """Negative units are given back."""
        budget = self
        while budget.parent is not None:
            budget.consumed += units
            if budget.guarantee or budget.held_back or budget.beneath:
                held_back = max(budget.guarantee - budget.consumed, budget.beneath)
                budget.parent.beneath += held_back - budget.held_back
                budget.held_back = held_back
            budget = budget.parent

    def set_quota(self, guarantee: int, limit: int | None) -> None:
        more = (guarantee or self.promised_beneath) - (self.guarantee or self.promised_beneath)
        for ancestor in self.lineage()[1:] if more else ():
            ancestor.promised_beneath += more
            if ancestor.guarantee:
                break
        self.guarantee, self.limit = guarantee, limit
        self.consume(0)

    def lineage(self) -> list["Budget"]:
        """Itself and its ancestors, the root last."""
        return [self] if self.parent is None else [self, *self.parent.lineage()]
