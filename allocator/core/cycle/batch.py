"""The offers of one cycle, as its two passes make them."""

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.holdings import Holdings
from apportion.allocator.core.roles.claimant import Claimant
from apportion.proto.messages.offers import Offer
from apportion.proto.resources import Kind
from apportion.proto.resources.resources import NOTHING, Resources


class Batch:
    def __init__(self, holdings: Holdings, seconds: float) -> None:
        self._served: list[Claimant] = []
        self.shared_out: dict[Agent, Resources] = {}
        """The shared volumes that have had their one turn in this cycle."""
        self._holdings = holdings
        self._seconds = seconds
        self._first_id = holdings.next_offer_id

    def free_on(self, agent: Agent) -> Resources:
        return agent.free if agent.shared is None else agent.free - self.shared_out.get(agent, NOTHING)

    def grant(self, claimant: Claimant, agent: Agent, resources: Resources) -> None:
        """Both passes add to one offer for each claimant and agent."""
        offer = agent.offer_since(self._first_id, claimant)
        if offer is not None:
            self._holdings.extend_offer(claimant, agent, offer, resources)
        else:
            if claimant.unfiled is None:
                self._served.append(claimant)
            self._holdings.open_offer(claimant, agent, resources, self._seconds)
        if agent.shared is not None and resources.footprint().shared:
            self.shared_out[agent] = self.shared_out.get(agent, NOTHING) + resources.where(_is_shared)

    def finish(self) -> dict[str, list[Offer]]:
        """The offers, by framework."""
        offers: dict[str, list[Offer]] = {}
        for claimant in self._served:
            made, claimant.last_offer = claimant.file_offers(), self._seconds
            if offers.setdefault(claimant.name, made) is not made:
                offers[claimant.name] += made
        return offers


def _is_shared(kind: Kind) -> bool:
    return kind.shared
