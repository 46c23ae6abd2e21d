"""The nodes of the role tree: roles inside, claimants at the leaves."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from apportion.allocator.core.books.constraints import Groups
from apportion.allocator.core.books.minimum import Minimum
from apportion.allocator.core.books.tally import Tally
from apportion.proto.messages.offers import Offer

if TYPE_CHECKING:
    from apportion.allocator.core.books.agent import Agent
    from apportion.allocator.core.books.filters import Filter

OWN = "."
"""The child that stands for a role's own frameworks while it also has sub-roles."""

Rank = tuple[float, int, str, Any]
"""(weighted share, count, name, node). Siblings' names differ, so nodes are never compared."""


class Node(Tally):
    """Its own tally is everything held beneath it."""

    __slots__ = ("count", "name", "parent", "picky", "rank", "ranked", "special", "stale", "used", "weight")

    def __init__(self, name: str, weight: float = 1.0) -> None:
        super().__init__()
        self.name = name
        self.weight = weight
        self.count = 0
        self.parent: Role | None = None
        self.used = Tally()
        self.special = Tally()
        """What is held that is reserved or revocable."""
        self.ranked: list[Rank] = []
        """The children that want something, in order."""
        self.rank: Rank | None = None
        """Its entry in the parent's `ranked`."""
        self.stale: dict[Node, None] = {}
        """The children whose entry is out of date."""
        self.picky = True
        """False for a claimant that takes any ordinary agent which it has not filtered."""

    def contends(self) -> bool:
        return bool(self.ranked)

    def children(self) -> list["Node"]:
        return []

    def claimants(self) -> Iterator["Claimant"]:
        for child in self.children():
            yield from child.claimants()


class Role(Node):
    """It has sub-roles or members, never both: with sub-roles, its members are in the child `.`."""

    __slots__ = ("members", "path", "subroles")

    def __init__(self, path: str, name: str, weight: float = 1.0) -> None:
        super().__init__(name, weight)
        self.path = path
        self.subroles: dict[str, Role] = {}
        self.members: dict[str, Claimant] = {}

    def children(self) -> list[Node]:
        return [*self.subroles.values(), *self.members.values()]

    def own_members(self) -> dict[str, "Claimant"]:
        return self.subroles.get(OWN, self).members


class Claimant(Node):
    """A framework in one role, or a role's queue of pods. Its name is the framework's id."""

    __slots__ = (
        "agents",
        "batch",
        "benched",
        "constraints",
        "filter_count",
        "filters",
        "framework_offers",
        "last_offer",
        "minimum",
        "offer_count",
        "role",
        "subscribed",
        "takes_gpus",
        "takes_revocable",
        "takes_shared",
        "wanting",
    )

    def __init__(self, framework_id: str, role: str, framework_offers: dict[int, Offer]) -> None:
        super().__init__(framework_id)
        self.role = role
        self.subscribed = self.wanting = False
        self.benched = False
        """Out of the order for now, because quota lets it have nothing."""
        self.minimum: Minimum = ()
        self.constraints: Groups = ()
        self.takes_gpus = self.takes_revocable = self.takes_shared = False
        self.agents: dict[Agent, None] = {}
        """Where it uses something."""
        self.framework_offers = framework_offers
        """Its framework's outstanding offers, in all roles."""
        self.offer_count = 0
        self.batch: list[Offer] = []
        """What the running cycle has made for it."""
        self.last_offer: float | None = None
        self.filters: dict[Filter, None] = {}
        self.filter_count = 0

    def contends(self) -> bool:
        return self.wanting and not self.benched

    def claimants(self) -> Iterator["Claimant"]:
        yield self

    def offers(self) -> list[Offer]:
        """Oldest first."""
        if not self.offer_count:
            return []
        return [offer for offer in self.framework_offers.values() if offer.role == self.role]
