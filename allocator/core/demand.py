"""What frameworks seem to want. They state no demand, so sharing with pods goes by how they behave."""

from collections.abc import Hashable

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.cycle.judge import judge_agent, usable_part
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.rules import FrameworkDemand
from apportion.proto.resources import NOTHING, Resources


class FrameworkDemands:
    def __init__(self, books: Books) -> None:
        self._books = books
        self._agents_as_of: object = None
        self._usable: dict[Hashable, bool] = {}

    def all(self) -> list[FrameworkDemand]:
        books = self._books
        if (
            self._agents_as_of != (now := (books.agents.version, books.tree.scale()))
            or len(self._usable) > 4096
        ):
            self._agents_as_of, self._usable = now, {}
        return [
            self._of(each) for each in books.claimants_under("") if not each.is_queue and each.is_active()
        ]

    def _of(self, claimant: Claimant) -> FrameworkDemand:
        size = claimant.size() or NOTHING
        wanting = (
            claimant.wanting and not claimant.declined_size and self._could_use_some_agent(claimant, size)
        )
        used, offered = claimant.used.quantities(), claimant.offered()
        return FrameworkDemand(
            claimant.name, claimant.role, used, offered, wanting, size.footprint().plain or None
        )

    def _could_use_some_agent(self, claimant: Claimant, size: Resources) -> bool:
        books = self._books
        key = claimant.demands, size, claimant.role if books.ledger.has_reservation_for(claimant.role) else ""
        if key not in self._usable:
            self._usable[key] = any(
                _could_use(claimant, size, agent) for agent in books.agents.by_id.values()
            )
        return self._usable[key]


def _could_use(claimant: Claimant, size: Resources, agent: Agent) -> bool:
    """If it were empty."""
    if not agent.eligible or judge_agent(claimant.demands, agent):
        return False
    usable = usable_part(claimant.demands, claimant.role, agent.total)
    return claimant.demands.minimum.met_by(usable) and usable.footprint().covers(size.footprint())
