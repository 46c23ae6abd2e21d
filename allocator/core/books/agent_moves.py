"""Agents coming, changing and going."""

from collections.abc import Collection, Sequence

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.tally import add_into
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.names import check_id, check_role
from apportion.proto.resources import NOTHING, Resources

Use = tuple[str, str, Resources]
"""A framework's id, its role, and what one of its tasks uses."""


def add(books: Books, info: AgentInfo, total: Resources, used: Sequence[Use], active: bool) -> Agent:
    check_id(info.id, "agent id")
    if info.id in books.agents:
        raise Refusal(f"agent {quote(info.id)} already exists", "conflict")
    for framework_id, role, _ in used:
        if role not in books.holder(framework_id).claimants:
            check_role(role)
    agent = books.agents[info.id] = Agent(info, total, active)
    if books.allowed is not None:
        _review(books, agent)
    if info.unavailability:
        books.maintenance.reschedule(agent)
    _count_total(books, agent, 1)
    for framework_id, role, resources in used:
        if resources:
            books.start_using(books.claimant(books.holder(framework_id), role), agent, resources, count=1)
    books.touch(agent)
    return agent


def update(books: Books, agent: Agent, total: Resources | None, info: AgentInfo | None) -> bool:
    """Says whether anything changed."""
    before = agent.info
    if info and info.id != before.id:
        raise Refusal(f"agent {quote(before.id)} cannot change its id to {quote(info.id)}")
    if info and info != before:
        agent.info = info
        if info.attributes != before.attributes:
            books.filters.drop_agent(agent)
        if info.unavailability != before.unavailability:
            books.maintenance.reschedule(agent)
        _review(books, agent)
    if total is not None and total != agent.total:
        set_total(books, agent, total)
        return True
    return agent.info is not before


def remove(books: Books, agent: Agent) -> None:
    holders = list(agent.uses)
    for claimant in holders:
        books.stop_using_all(claimant, agent)
    for offer in agent.offers():
        holders.append(books.frameworks[offer.framework_id].claimants[offer.role])
        books.close_offer(holders[-1], agent, offer)
    books.filters.drop_agent(agent)
    books.maintenance.drop_agent(agent)
    for claimant in holders:
        books.tidy(claimant)
    set_total(books, agent, NOTHING)
    books.pool.remove(agent)
    del books.agents[agent.info.id]
    if books.changed is not None:
        books.changed.discard(agent.info.id)


def set_total(books: Books, agent: Agent, total: Resources) -> None:
    _count_total(books, agent, -1)
    agent.set_total(total)
    _count_total(books, agent, 1)
    books.touch(agent)


def set_active(books: Books, agent: Agent, active: bool) -> None:
    agent.active = active
    _review(books, agent)


def set_allow_list(books: Books, hostnames: Collection[str] | None) -> None:
    books.allowed = None if hostnames is None else frozenset(hostnames)
    for agent in books.agents.values():
        _review(books, agent)


def withhold(books: Books, agent: Agent, resources: Resources) -> None:
    agent.withheld = resources or NOTHING
    agent.forget()
    books.pool.open[agent] = None


def _review(books: Books, agent: Agent) -> None:
    agent.eligible = agent.active and (books.allowed is None or agent.info.hostname in books.allowed)
    agent.forget()
    books.pool.open[agent] = None


def _count_total(books: Books, agent: Agent, sign: int) -> None:
    books.tree.resize(agent.total.quantities(), sign)
    if not agent.special:
        return
    ledger, known = books.ledger, (len(books.reserved), bool(books.revocable))
    for kind, units in agent.total.others.items():
        if kind.type != "SCALAR":
            continue
        books.revocable += sign * kind.revocable
        if role := kind.role:
            add_into(books.reserved.setdefault(role, {}), {kind.name: units}, sign)
            if not books.reserved[role]:
                del books.reserved[role]
            if ledger:
                ledger.consume(role, {kind.name: units}, sign)
                books.unbench(ledger.take_benched(role))
    # Limits do not cut what is reserved or revocable, so those at their limits may now have something.
    if ledger and (len(books.reserved), bool(books.revocable)) > known:
        books.unbench(ledger.take_all_benched())
