"""Resources changing hands. Each move keeps the agent, the claimant's share and the ledger in step."""

from collections.abc import Sequence

from apportion.allocator.core.books import prefetch
from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.agents import Agents
from apportion.allocator.core.books.contenders import Contenders
from apportion.allocator.core.quota.ledger import Ledger
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.roles.tree import RoleTree
from apportion.proto.messages.offers import Offer
from apportion.proto.resources.resources import NOTHING, Resources


class Holdings:
    """Nothing here checks its arguments."""

    def __init__(
        self, agents: Agents, tree: RoleTree, ledger: Ledger, contenders: Contenders, first_offer_id: int
    ) -> None:
        self.next_offer_id = first_offer_id
        self.offer_count = 0
        self._agents = agents
        self._tree = tree
        self._ledger = ledger
        self._contenders = contenders

    def new_offer_id(self) -> int:
        offer_id = self.next_offer_id
        self.next_offer_id = offer_id + 1
        return offer_id

    def open_offer(self, claimant: Claimant, agent: Agent, resources: Resources, made_at: float) -> Offer:
        """The caller charges it to the claimant's share when the order may change, and files it."""
        offer = Offer(self.new_offer_id(), claimant.name, claimant.role, agent.info, resources, made_at)
        self.offer_count += 1
        claimant.add_offer(offer)
        agent.add_offer(offer)
        self._lend(claimant, agent, resources)
        return offer

    def extend_offer(self, claimant: Claimant, agent: Agent, offer: Offer, resources: Resources) -> None:
        """Like `open_offer`, for an offer that has not been sent yet."""
        offer.resources += resources
        self._lend(claimant, agent, resources)

    def recover(self, claimant: Claimant, offers: Sequence[Offer], declined: bool) -> None:
        """Take back some of the claimant's offers."""
        # Short loops, so that the processor waits for several agents' memory at once.
        infos = [offer.agent for offer in offers]
        agents = [self._agents.get(agent_id) for agent_id in [info.id for info in infos]]
        for index in range(len(agents)):
            prefetch.agents_after(agents, index, False)
            agent, offer = agents[index], offers[index]
            resources = offer.resources
            before = agent.unheld
            claimant.remove_offer(offer)
            agent.take_back(offer)
            claimant.charge(agent, resources, -1, 0)
            self._consume(claimant, agent, before, resources, -1)
            self._agents.reopen(agent)
            if declined and not claimant.declined_size:
                size = claimant.size()
                claimant.declined_size = resources.footprint().covers(
                    (agent.total if size is None else size).footprint()
                )
        self.offer_count -= len(offers)
        self._after_release(claimant)

    def launch(self, claimant: Claimant, agent: Agent, resources: Resources) -> None:
        """A task out of an offer, which has been counted already."""
        claimant.note_launch(resources)
        self.start_using(claimant, agent, resources, 0)

    def start_using(self, claimant: Claimant, agent: Agent, resources: Resources, count: int) -> None:
        if resources.plain or resources.others:
            before = agent.unheld
            agent.start_using(claimant, resources)
            self._count_use(claimant, agent, before, resources, 1, count)

    def stop_using(self, claimant: Claimant, agent: Agent, resources: Resources) -> None:
        before = agent.unheld
        agent.stop_using(claimant, resources)
        self._count_use(claimant, agent, before, resources, -1, 0)
        self._after_release(claimant)

    def stop_using_all(self, claimant: Claimant, agent: Agent) -> None:
        while claimant in agent.uses:  # Each round gives back one copy of each shared volume.
            self.stop_using(claimant, agent, agent.uses[claimant])

    def set_total(self, agent: Agent, total: Resources) -> None:
        before = agent.unheld
        self._count_total(agent.total, -1)
        agent.set_total(total)
        self._count_total(total, 1)
        self._count_free(agent, before)

    def convert(self, agent: Agent, consumed: Resources, converted: Resources) -> None:
        before = agent.unheld
        self._count_total(consumed, -1)
        agent.convert(consumed, converted)
        self._count_total(converted, 1)
        self._count_free(agent, before)

    def _count_free(self, agent: Agent, before: Resources) -> None:
        self._ledger.count_free(before, agent.unheld)
        self._agents.note_change(agent)
        self._agents.reopen(agent)

    def _count_total(self, total: Resources, sign: int) -> None:
        if total is NOTHING:
            return
        self._tree.resize(total.quantities(), sign)
        if total.footprint().plain_part is not None:
            # What is reserved counts against limits, but they cut neither that nor what is revocable.
            if self._ledger.count_total(total, sign):
                self._contenders.release_all()
            for role in total.footprint().roles:
                self._contenders.release(self._ledger.account_of(role))

    def _lend(self, claimant: Claimant, agent: Agent, resources: Resources) -> None:
        before = agent.unheld
        agent.lend(resources)
        self._consume(claimant, agent, before, resources, 1)

    def _count_use(
        self, claimant: Claimant, agent: Agent, before: Resources, resources: Resources, sign: int, count: int
    ) -> None:
        claimant.note_use(agent.id, claimant in agent.uses)
        claimant.charge(agent, resources, sign, count)
        claimant.charge_use(agent, resources, sign)
        self._consume(claimant, agent, before, resources, sign)
        self._agents.reopen(agent)

    def _consume(
        self, claimant: Claimant, agent: Agent, before: Resources, resources: Resources, sign: int
    ) -> None:
        footprint = resources.footprint()
        if footprint.plain_part is not None:
            claimant.count_restricted(agent, resources, sign)
        self._agents.note_change(agent)
        if self._ledger.accounts:
            self._ledger.consume(claimant.role, footprint.plain, sign)
            self._ledger.count_free(before, agent.unheld)

    def _after_release(self, claimant: Claimant) -> None:
        self._contenders.outdate(claimant)
        if self._ledger.accounts:
            self._contenders.release(self._ledger.account_of(claimant.role))
