"""The parts of the state, and the changes that span several of them."""

from collections.abc import Callable, Sequence
from functools import cache

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.agents import Agents
from apportion.allocator.core.books.contenders import Contenders
from apportion.allocator.core.books.filters import OfferFilters
from apportion.allocator.core.books.frameworks import Framework, Frameworks
from apportion.allocator.core.books.holdings import Holdings
from apportion.allocator.core.books.maintenance import Maintenance
from apportion.allocator.core.books.offers import Offers
from apportion.allocator.core.quota.ledger import Ledger
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.roles.demands import minimum_of
from apportion.allocator.core.roles.tree import RoleTree
from apportion.allocator.core.rules import Rules
from apportion.allocator.core.sorter.sorter import Sorter
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.names import check_role, lineage
from apportion.proto.resources import NOTHING, Resources
from apportion.proto.resources.amounts import Quantities, add_into

Use = tuple[str, str, Resources]
"""A framework's id, its role, and what one of its tasks uses."""


class Books:
    def __init__(self, rules: Rules, new_sorter: Callable[[RoleTree], Sorter], first_offer_id: int) -> None:
        self.rules = rules
        self.tree = tree = RoleTree(rules.fair_sharing_excluded)
        self.agents = Agents()
        self.ledger = Ledger()
        minimum = minimum_of(rules.min_allocatable)
        self.contenders = Contenders(new_sorter(tree), new_sorter(tree), minimum, self.agents)
        self.filters = OfferFilters(self.agents)
        self.frameworks = Frameworks(tree, self.contenders, self.filters)
        self.holdings = Holdings(self.agents, tree, self.ledger, self.contenders, first_offer_id)
        self.offers = Offers(self.agents, self.frameworks, self.holdings, self.filters)
        self.maintenance = Maintenance(self.frameworks)

    # Agents and frameworks

    def add_agent(self, info: AgentInfo, total: Resources, used: Sequence[Use], active: bool) -> Agent:
        self.agents.check_new(info.id)
        for framework_id, role, _ in used:
            if role not in self.frameworks.or_pods(framework_id).claimants:
                check_role(role)
        agent = self.agents.add(info, active)
        self.holdings.set_total(agent, total)
        if info.unavailability:
            self.maintenance.reschedule(agent)
        for framework_id, role, resources in used:
            self.use(framework_id, role, agent, resources)
        return agent

    def update_agent(self, agent: Agent, total: Resources | None, info: AgentInfo | None) -> bool:
        """Says whether anything changed."""
        before = agent.info
        if info and info.id != before.id:
            raise Refusal(f"agent {quote(before.id)} cannot change its id to {quote(info.id)}")
        if info and info != before:
            self.agents.describe(agent, info, agent.active)
            if info.attributes != before.attributes:
                self.filters.drop_agent(agent)
            if info.unavailability != before.unavailability:
                self.maintenance.reschedule(agent)
        if total is not None and total != agent.total:
            self.holdings.set_total(agent, total)
            return True
        return agent.info is not before

    def remove_agent(self, agent: Agent) -> None:
        self.filters.drop_agent(agent)
        self.maintenance.drop_agent(agent)
        for offer in agent.offers():
            self.offers.recover([offer])
        for claimant in list(agent.uses):
            self.holdings.stop_using_all(claimant, agent)
            self.frameworks.tidy(claimant)
        self.holdings.set_total(agent, NOTHING)
        self.agents.remove(agent)

    def remove_framework(self, framework: Framework) -> None:
        if offers := framework.offers.by_id():
            self.offers.recover(list(offers.values()))
        for claimant in framework.claimants.values():
            for agent_id in list(claimant.agent_ids):
                self.holdings.stop_using_all(claimant, self.agents.get(agent_id))
        self.maintenance.drop_framework(framework)
        self.frameworks.remove(framework)

    # Tasks and pods

    def use(self, framework_id: str, role: str, agent: Agent, resources: Resources) -> None:
        claimant = self.frameworks.claimant(self.frameworks.or_pods(framework_id), role)
        self.holdings.start_using(claimant, agent, resources, 1)
        self.frameworks.tidy(claimant)
        if self.maintenance.scheduled:
            self.maintenance.review(agent)

    def finish(self, framework_id: str, role: str, agent: Agent, resources: Resources) -> None:
        claimant = self.frameworks.or_pods(framework_id).claimants.get(role)
        used = agent.uses.get(claimant) if claimant else None
        # Only scalars are checked: tasks learnt from an agent may overlap in ports, which are then held once.
        if used is not resources and (resources if used is None else resources - used).quantities():
            raise Refusal(
                f"{quote(str(resources))} is not in use by {quote(framework_id)} "
                f"in role {quote(role)} on agent {quote(agent.id)}",
                "conflict",
            )
        if claimant and used:
            self.holdings.stop_using(claimant, agent, resources)
            self.frameworks.tidy(claimant)

    def withhold(self, agent: Agent, resources: Resources) -> None:
        agent.withhold(resources)
        self.agents.reopen(agent)

    def set_queue(self, role: str, waiting: bool) -> None:
        if waiting or role in self.frameworks.pods.claimants:
            queue = self.frameworks.claimant(self.frameworks.pods, role)
            self.contenders.set_queue(queue, waiting)
            self.frameworks.tidy(queue)

    def set_nominated(self, role: str, resources: Resources) -> None:
        queue = self.frameworks.claimant(self.frameworks.pods, role)
        queue.set_nominated(resources)
        self.contenders.outdate(queue)
        self.ledger.set_nominated(role, resources.plain)
        self.frameworks.tidy(queue)

    # Roles

    def set_weight(self, role: str, weight: float) -> None:
        self.tree.set_weight(role, weight)
        if role in self.tree.roles:
            self.contenders.outdate(self.tree.roles[role])

    def set_quotas(self, changes: dict[str, tuple[Quantities, Quantities]]) -> None:
        for role in changes:
            self.contenders.release(self.ledger.account_of(role))
        consumption, free = self.consumption(with_offers=True), cache(self.free)
        for role, (guarantees, limits) in changes.items():
            self.ledger.set_quota(role, guarantees, limits, consumption, free)

    def claimants_under(self, role: str) -> list[Claimant]:
        """The empty role stands for the whole tree."""
        found = self.tree.roles.get(role) if role else self.tree.root
        return [leaf for leaf in found.leaves() if isinstance(leaf, Claimant)] if found else []

    def reserved_by_subtree(self) -> dict[str, Quantities]:
        sums: dict[str, Quantities] = {}
        for role, amounts in self.ledger.reserved.items():
            for ancestor in lineage(role):
                add_into(sums.setdefault(ancestor, {}), amounts)
        return sums

    def consumption(self, with_offers: bool) -> Callable[[str], Quantities]:
        """Works out afresh, for any subtree, the plain resources that it holds and all reserved for it."""
        reserved = self.reserved_by_subtree()

        @cache
        def of_role(role: str) -> Quantities:
            sums = dict(reserved.get(role, {}))
            for claimant in self.claimants_under(role):
                for agent_id in claimant.agent_ids:
                    add_into(sums, self.agents.get(agent_id).uses[claimant].footprint().plain)
                for offer in claimant.offers() if with_offers else ():
                    add_into(sums, offer.resources.footprint().plain)
            return sums

        return of_role

    def free(self) -> Quantities:
        """Works out afresh the plain resources that are neither used nor offered."""
        sums: Quantities = {}
        for agent in self.agents.by_id.values():
            add_into(sums, agent.unheld.footprint().plain)
        return sums
