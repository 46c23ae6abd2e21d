"""What the passes of one cycle share: the offers made so far, and the way to the placer."""

from apportion.allocator.core.books import agent_moves, framework_moves
from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.nodes import Claimant
from apportion.allocator.core.rules import Place
from apportion.proto.durations import to_seconds
from apportion.proto.messages.offers import Offer
from apportion.proto.resources import Resources


class Run:
    def __init__(self, books: Books, now: int, place: Place | None) -> None:
        self.books = books
        self.now = now
        self.seconds = to_seconds(now)
        self.place = place
        self.served: list[Claimant] = []
        """Those with something in their `batch`."""
        self.shared_out: dict[Agent, Resources] = {}
        """The shared volumes that have had their one turn in this cycle."""
        self._made: dict[tuple[Claimant, Agent], Offer] = {}

    def salt(self, stage: str) -> str:
        return f"{self.books.rules.seed}/{self.now}/{stage}"

    def free_on(self, agent: Agent) -> Resources:
        return agent.free() - self.shared_out[agent] if agent in self.shared_out else agent.free()

    def grant(self, claimant: Claimant, agent: Agent, resources: Resources) -> None:
        """Both passes add to one offer for each claimant and agent."""
        books = self.books
        offer = self._made.get((claimant, agent))
        if offer is None:
            offer = self._made[claimant, agent] = books.open_offer(claimant, agent, resources, self.seconds)
            if not claimant.batch:
                self.served.append(claimant)
            claimant.batch.append(offer)
        else:
            offer.resources += resources
            agent.lend(offer, resources)
        books.charge(claimant, agent, resources, 1, count=1)
        books.touch(agent)
        if agent.shared is not None and (shared := resources.where(lambda kind: kind.shared)):
            self.shared_out[agent] = self.shared_out.get(agent, shared) + shared

    def serve(self, queue: Claimant) -> None:
        """Place the queue's next pod or gang. If there is none, the queue stops waiting."""
        books = self.books
        assert self.place is not None
        placements = self.place(queue.role, books.ledger.allowance(queue.role) if books.ledger else None)
        if not placements:
            framework_moves.set_queue(books, queue.role, waiting=False)
            return
        for agent_id, resources, withheld in placements:
            agent = books.agent(agent_id)
            books.start_using(queue, agent, resources, count=1)
            if withheld is not agent.withheld:
                agent_moves.withhold(books, agent, withheld)
            books.touch(agent)

    def collect_offers(self) -> dict[str, list[Offer]]:
        offers: dict[str, list[Offer]] = {}
        for claimant in self.served:
            batch, claimant.batch = claimant.batch, []
            if offers.setdefault(claimant.name, batch) is not batch:
                offers[claimant.name] += batch
            claimant.last_offer = self.books.frameworks[claimant.name].last_offer = self.seconds
        return offers
