"""Work everything out again from the agents up, and check that the running sums agree."""

from collections import Counter
from math import isclose

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.cycle.judge import No, judge
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.roles.tally import Tally
from apportion.allocator.core.roles.tree import Holder, Role
from apportion.allocator.core.sorter.sorter import Sorter
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import Quantities, add_into

_Holding = tuple[str, Resources]
"""An agent's id, and something held there."""


def audit(books: Books) -> None:
    totals: Quantities = {}
    filters: Counter[Claimant] = Counter()
    claimants = books.claimants_under("")
    contending = [each for each in claimants if each.wanting and not each.set_aside]
    for agent in books.agents.by_id.values():
        add_into(totals, agent.total.quantities())
        _audit_agent(books, agent, [each for each in contending if not each.is_queue])
        for claimant, declined in (agent.filters or {}).items():
            filters[claimant] += len(declined) if isinstance(declined, list) else 1
    assert totals == books.tree.totals, "the cluster's totals are off"
    assert filters == books.filters.counts and filters.total() == books.filters.count, (
        "filters are miscounted"
    )
    on_agents = sum(len(agent.offers()) for agent in books.agents.by_id.values())
    of_frameworks = sum(len(framework.offers.by_id()) for framework in books.frameworks.by_id.values())
    assert on_agents == of_frameworks == books.holdings.offer_count, "an offer is lost"
    reviewed = books.maintenance.scheduled.keys() - books.maintenance.to_review
    assert not any(map(books.maintenance.unasked, reviewed)), "an inverse offer would never be made"
    _audit_holder(books, books.tree.root)
    _audit_order(books, books.contenders.sorter, contending)
    waiting = [each for each in claimants if each.is_queue and each.subscribed and not each.wanting]
    _audit_order(books, books.contenders.queue_sorter, waiting)
    _audit_ledger(books)


def _audit_agent(books: Books, agent: Agent, contending: list[Claimant]) -> None:
    name = f"agent {agent.id}"
    left = agent.total - agent.used()
    for offer in agent.offers():
        assert books.frameworks.get(offer.framework_id).offers.by_id()[offer.id] is offer, (
            f"{name} has a dead offer"
        )
        left -= offer.resources
    assert agent.unheld == left + agent.total.where(lambda kind: kind.shared), f"{name} does not add up"
    assert all(agent.id in claimant.agent_ids for claimant in agent.uses), f"{name} has an unknown user"
    if agent.eligible and agent not in books.agents.open and agent.free:
        assert all(isinstance(judge(each, agent, agent.free), No) for each in contending), (
            f"{name} is overlooked"
        )


def _audit_holder(books: Books, holder: Holder) -> tuple[list[_Holding], list[_Holding]]:
    """Returns what is used beneath it, and what else counts in its share."""
    used: list[_Holding] = []
    others: list[_Holding] = []
    if isinstance(holder, Claimant):
        used = [(agent_id, books.agents.get(agent_id).uses[holder]) for agent_id in holder.agent_ids]
        others = [(offer.agent.id, offer.resources) for offer in holder.offers()]
        assert len(others) == holder.offer_count, f"the offers of {holder.name} are miscounted"
        assert not holder.is_idle(), f"{holder.name} lingers in {holder.role}"
        consumed = Resources.total(Resources(each.footprint().plain, {}) for _, each in used + others)
        assert _close(holder.consumed(), consumed.plain), f"the consumption of {holder.name} is off"
        others.append(("", holder.nominated))
    for child in holder.children.values() if isinstance(holder, Role) else ():
        assert child.parent is holder
        child_used, child_others = _audit_holder(books, child)
        used += child_used
        others += child_others
    assert _agrees(holder, used + others) and _agrees(holder.used, used), (
        f"the share of {holder.name!r} is off"
    )
    return used, others


def _agrees(tally: Tally, holdings: list[_Holding]) -> bool:
    fresh = Holder("", 1.0)
    for agent_id, resources in holdings:
        fresh.charge(agent_id, resources, 1, 0)
    return _close(tally.quantities(), fresh.quantities())


def _close(kept: Quantities, expected: Quantities) -> bool:
    names = kept.keys() | expected.keys()
    return all(isclose(kept.get(name, 0), expected.get(name, 0), rel_tol=1e-12) for name in names)


def _audit_order(books: Books, sorter: Sorter, claimants: list[Claimant]) -> None:
    sorter.refresh()
    walked = list(iter(sorter.next, None) if (first := sorter.first(None, 0)) else ())
    walked[:0] = [first] if first else []
    if books.rules.sorter == "drf":
        assert walked == sorter.ranking(claimants), "claimants are out of order"
    assert len(walked) == len(claimants) and set(walked) == set(claimants), "a claimant is not in the order"


def _audit_ledger(books: Books) -> None:
    ledger = books.ledger
    consumption, free = books.consumption(with_offers=True), books.free() if ledger.accounts else {}
    for account in ledger.root.subtree():
        for name, budget in account.budgets.items():
            beneath = [child.budgets[name] for child in account.children.values() if name in child.budgets]
            assert budget.beneath == sum(each.held_back for each in beneath), (
                f"{account.role!r} holds back wrongly"
            )
            promised = sum(each.guarantee or each.promised_beneath for each in beneath)
            assert budget.promised_beneath == promised, f"the guarantees under {account.role!r} are off"
            if account is ledger.root:
                assert budget.left() in (None, free.get(name, 0)), f"the free {name} is miscounted"
                continue
            consumed = consumption(account.role).get(name, 0)
            assert budget.consumed == consumed, f"the consumption of {account.role} is off"
            assert budget.held_back == max(budget.guarantee - consumed, budget.beneath)
