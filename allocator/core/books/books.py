"""All of the state, and the few moves that keep its parts in step."""

from collections import Counter
from itertools import count

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.filters import Filters
from apportion.allocator.core.books.framework import Framework
from apportion.allocator.core.books.maintenance import Maintenance
from apportion.allocator.core.books.minimum import Minimum, minimum_of
from apportion.allocator.core.books.nodes import Claimant
from apportion.allocator.core.books.pool import Pool
from apportion.allocator.core.books.tree import Tree, charge_bundle, mark
from apportion.allocator.core.books.wholes import Wholes
from apportion.allocator.core.quota.ledger import Ledger, plain_amounts
from apportion.allocator.core.rules import Rules
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.offers import Offer
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import Quantities


class Books:
    def __init__(self, rules: Rules, first_offer_id: int) -> None:
        self.rules = rules
        self.minimum = minimum_of(rules.min_allocatable)
        self.wholes = Wholes(self.minimum)
        self.own_minimums: Counter[Minimum] = Counter()
        """The other minimums that claimants have, and how many have each."""
        self.agents: dict[str, Agent] = {}
        self.allowed: frozenset[str] | None = None
        self.pods = Framework(PODS, FrameworkSpec(roles=()), active=True)
        """Its claimants are the roles' queues."""
        self.frameworks: dict[str, Framework] = {}
        self.wanting = 0
        """How many claimants want offers."""
        self.queues: dict[Claimant, None] = {}
        """The queues that are waiting."""
        self.tree = Tree(rules)
        self.pool = Pool()
        self.filters = Filters(self.pool)
        self.maintenance = Maintenance()
        self.reserved: dict[str, Quantities] = {}
        """Scalars by the very role that they are reserved for."""
        self.revocable = 0
        """How many revocable scalars the agents have."""
        self.ledger: Ledger | None = None
        """Kept only while some quota is set."""
        self.changed: set[str] | None = None
        """The ids of agents whose free resources have changed, kept only for a placer."""
        self.offer_ids = count(first_offer_id)
        self.offer_count = 0

    def agent(self, agent_id: str) -> Agent:
        try:
            return self.agents[agent_id]
        except KeyError:
            raise Refusal(f"unknown agent {quote(agent_id)}", "unknown") from None

    def framework(self, framework_id: str) -> Framework:
        try:
            return self.frameworks[framework_id]
        except KeyError:
            raise Refusal(f"unknown framework {quote(framework_id)}", "unknown") from None

    def holder(self, framework_id: str) -> Framework:
        """A framework, or the pods."""
        return self.pods if framework_id == PODS else self.framework(framework_id)

    def claimant(self, framework: Framework, role: str) -> Claimant:
        """Find or make one, and see that it is in the tree."""
        claimant = framework.claimants.get(role)
        if claimant is None:
            claimant = framework.claimants[role] = Claimant(framework.id, role, framework.offers)
        if claimant.parent is None:
            self.tree.attach(claimant)
        return claimant

    def tidy(self, claimant: Claimant) -> None:
        """Take a claimant out of the tree if it is neither subscribed nor holding anything."""
        if claimant.subscribed or claimant.agents or claimant.offer_count:
            return
        if claimant.parent:
            self.tree.detach(claimant)
        if not claimant.filters:
            self.holder(claimant.name).claimants.pop(claimant.role, None)

    def touch(self, agent: Agent) -> None:
        """Note that what is free on the agent has changed."""
        self.pool.open[agent] = None
        if self.changed is not None:
            self.changed.add(agent.info.id)
        if self.ledger:
            self.ledger.recount(agent, plain_amounts(agent.unheld()))

    def charge(
        self,
        claimant: Claimant,
        agent: Agent,
        resources: Resources,
        sign: int,
        count: int = 0,
        used: bool = False,
    ) -> None:
        """Count resources towards a claimant's share and quota or, with a sign of -1, no longer."""
        charge_bundle(claimant, agent, resources, sign, count=count, used=used)
        if self.ledger:
            self.ledger.consume(claimant.role, plain_amounts(resources), sign)
            if sign < 0:
                self.unbench(self.ledger.take_benched(claimant.role))

    def open_offer(self, claimant: Claimant, agent: Agent, resources: Resources, made_at: float) -> Offer:
        """The caller charges for it, and touches the agent."""
        offer = Offer(next(self.offer_ids), claimant.name, claimant.role, agent.info, resources, made_at)
        self.offer_count += 1
        claimant.offer_count += 1
        claimant.framework_offers[offer.id] = offer
        agent.lend(offer, resources)
        return offer

    def close_offer(self, claimant: Claimant, agent: Agent, offer: Offer) -> None:
        """The caller touches the agent, and tidies the claimant."""
        self.offer_count -= 1
        claimant.offer_count -= 1
        del claimant.framework_offers[offer.id]
        agent.take_back(offer)
        self.charge(claimant, agent, offer.resources, -1)

    def start_using(self, claimant: Claimant, agent: Agent, resources: Resources, count: int) -> None:
        """The caller touches the agent."""
        if resources.plain or resources.others:
            agent.start_using(claimant, resources)
            claimant.agents[agent] = None
            self.charge(claimant, agent, resources, 1, count, used=True)

    def stop_using(self, claimant: Claimant, agent: Agent, resources: Resources) -> None:
        """The caller touches the agent, and tidies the claimant."""
        agent.stop_using(claimant, resources)
        if claimant not in agent.uses:
            del claimant.agents[agent]
        self.charge(claimant, agent, resources, -1, used=True)

    def stop_using_all(self, claimant: Claimant, agent: Agent) -> None:
        while claimant in agent.uses:  # Each round gives back one copy of each shared volume.
            self.stop_using(claimant, agent, agent.uses[claimant])

    def unbench(self, claimants: list[Claimant]) -> None:
        for claimant in claimants:
            claimant.benched = False
            mark(claimant)
        if claimants:
            self.pool.reopen_parked()
