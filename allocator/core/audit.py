"""Work everything out again from the agents up, and check that the running sums agree."""

from collections import Counter
from math import isclose

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.nodes import Claimant, Node
from apportion.allocator.core.books.tally import Tally, add_into
from apportion.allocator.core.cycle.judge import No, judge
from apportion.allocator.core.quota.ledger import Ledger, plain_amounts
from apportion.allocator.core.quota.policy import consumption
from apportion.proto.messages.agents import PODS
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import Quantities

_Holding = tuple[Agent, Resources]


def audit(books: Books) -> None:
    totals: Quantities = {}
    filters: Counter[Claimant] = Counter()
    claimants = list(books.tree.root.claimants())
    for agent in books.agents.values():
        add_into(totals, agent.total.quantities())
        _audit_agent(books, agent, claimants)
        for claimant, declined in agent.filters.items():
            filters[claimant] += len(declined) if isinstance(declined, list) else 1
    assert totals == books.tree.totals, "the cluster's totals are off"
    assert filters.total() == books.filters.count, "the count of filters is off"
    assert all(claimant.filter_count == filters[claimant] for claimant in claimants), "filters are miscounted"
    on_agents = sum(len(agent.offers()) for agent in books.agents.values())
    of_frameworks = sum(len(framework.offers) for framework in books.frameworks.values())
    assert on_agents == of_frameworks == books.offer_count, "an offer is lost"
    assert books.wanting + len(books.queues) == sum(claimant.wanting for claimant in claimants)
    books.tree.rerank()
    _audit_node(books, books.tree.root)
    if books.ledger:
        _audit_ledger(books, books.ledger)


def _audit_agent(books: Books, agent: Agent, claimants: list[Claimant]) -> None:
    name = f"agent {agent.info.id}"
    left = agent.total - agent.used()
    for offer in agent.offers():
        assert books.frameworks[offer.framework_id].offers[offer.id] is offer, f"{name} has a dead offer"
        left -= offer.resources
    assert agent.unheld() == left + agent.total.where(lambda kind: kind.shared), f"{name} does not add up"
    assert all(agent in claimant.agents for claimant in agent.uses), f"{name} has an unknown user"
    if agent.eligible and agent not in books.pool.open and agent.free():
        for claimant in claimants:
            if claimant.contends() and claimant.name != PODS:
                assert isinstance(judge(claimant, agent, agent.free()), No), f"{name} is overlooked"


def _audit_node(books: Books, node: Node) -> tuple[list[_Holding], list[_Holding]]:
    """Returns what is used and what is offered beneath it."""
    used: list[_Holding] = []
    offered: list[_Holding] = []
    if isinstance(node, Claimant):
        used = [(agent, agent.uses[node]) for agent in node.agents]
        offered = [(books.agents[offer.agent.id], offer.resources) for offer in node.offers()]
        assert len(offered) == node.offer_count, f"the offers of {node.name} are miscounted"
        assert node.subscribed or used or offered, f"{node.name} lingers in {node.role}"
    for child in node.children():
        assert child.parent is node
        child_used, child_offered = _audit_node(books, child)
        used += child_used
        offered += child_offered
    assert _agrees(node, used + offered) and _agrees(node.used, used), f"the share of {node.name!r} is off"
    expected = sorted(books.tree.rank_of(child) for child in node.children() if child.contends())
    assert node.ranked == expected, f"the children of {node.name!r} are out of order"
    return used, offered


def _agrees(tally: Tally, holdings: list[_Holding]) -> bool:
    fresh = Tally()
    for agent, resources in holdings:
        for kind, amount in resources.entries():
            if isinstance(amount, int):
                fresh.add_entry(agent, kind, amount)
    kept, expected = tally.thousandths(), fresh.thousandths()
    return kept.keys() == expected.keys() and all(
        isclose(kept[name], expected[name], rel_tol=1e-12, abs_tol=0.01) for name in kept
    )


def _audit_ledger(books: Books, ledger: Ledger) -> None:
    free: Quantities = {}
    for agent in books.agents.values():
        add_into(free, plain_amounts(agent.unheld()))
    assert _nonzero(ledger.free) == free, "the free resources are miscounted"
    for account in (ledger.root, *ledger.accounts.values()):
        beneath: Quantities = {}
        for child in account.children.values():
            add_into(beneath, child.held_back)
        assert _nonzero(account.beneath) == beneath, f"what is held back beneath {account.role!r} is off"
    for role, account in ledger.accounts.items():
        consumed = consumption(books, role)
        assert _nonzero(account.consumed) == consumed, f"the consumption of {role} is off"
        for name in {*account.guarantees, *account.beneath}:
            unmet = account.guarantees.get(name, 0) - consumed.get(name, 0)
            assert account.held_back[name] == max(unmet, account.beneath.get(name, 0))


def _nonzero(amounts: Quantities) -> Quantities:
    return {name: units for name, units in amounts.items() if units}
