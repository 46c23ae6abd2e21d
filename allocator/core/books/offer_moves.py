"""What becomes of offers, and of the resources that tasks use."""

from collections.abc import Sequence

from apportion.allocator.core.books import agent_moves
from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.framework import Framework
from apportion.allocator.core.books.nodes import Claimant
from apportion.allocator.core.books.tree import charge, charge_rest
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.offers import Offer
from apportion.proto.names import check_role
from apportion.proto.resources import Resources

Conversion = tuple[Resources, Resources]
"""What is consumed, and what it becomes."""


def decline(books: Books, offers: Sequence[Offer], deadline: int | None) -> None:
    framework = _owner(books, offers)
    by_role: dict[str, Sequence[Offer]] = {offers[0].role: offers}
    if len(framework.claimants) > 1:
        grouped: dict[str, list[Offer]] = {}
        for offer in offers:
            grouped.setdefault(offer.role, []).append(offer)
        by_role = dict(grouped)
    for role, group in by_role.items():
        claimant = framework.claimants[role]
        for offer in group if books.ledger else _take_back_whole(books, claimant, group):
            agent = books.agents[offer.agent.id]
            books.close_offer(claimant, agent, offer)
            books.touch(agent)
        if deadline is not None:
            books.filters.add(claimant, _by_agent(books, group), deadline)
        books.tidy(claimant)


def _take_back_whole(books: Books, claimant: Claimant, offers: Sequence[Offer]) -> list[Offer]:
    """Undo the offers on agents where nothing has happened since, with one refund. Returns the others."""
    by_id, reopened, live = books.agents, books.pool.open, claimant.framework_offers
    cpus = mem = disk = 0.0
    others = []
    for offer in offers:
        agent = by_id[offer.agent.id]
        if agent.sole is offer and (whole := agent.whole):
            agent.sole = reopened[agent] = None
            del live[offer.id]
            cpus += whole[1]
            mem += whole[2]
            disk += whole[3]
            if whole[4]:
                charge_rest(claimant, whole[4], -1)
        else:
            others.append(offer)
    charge(claimant, -cpus, -mem, -disk, 0)
    claimant.offer_count -= len(offers) - len(others)
    books.offer_count -= len(offers) - len(others)
    if books.changed is not None:
        books.changed.update([offer.agent.id for offer in offers])
    return others


def _by_agent(books: Books, offers: Sequence[Offer]) -> dict[Agent, Resources]:
    by_id = books.agents
    sums: dict[Agent, Resources] = {}
    for offer in offers:
        agent = by_id[offer.agent.id]
        sums[agent] = sums[agent] + offer.resources if agent in sums else offer.resources
    return sums


def accept(
    books: Books,
    offers: Sequence[Offer],
    conversions: Sequence[Conversion],
    launched: Sequence[Resources],
    deadline: int | None,
) -> None:
    first = offers[0]
    claimant, agent = _owner(books, offers).claimants[first.role], books.agents[first.agent.id]
    if any(offer.role != first.role or offer.agent.id != first.agent.id for offer in offers):
        raise Refusal("offers that are accepted together must share a role and an agent")
    left, total = _converted(agent, Resources.total([offer.resources for offer in offers]), conversions)
    for resources in launched:
        if resources not in left:
            raise Refusal(f"{quote(str(resources))} is more than is left of the offer, {quote(str(left))}")
        left -= resources
        if resources.others and (shared := _shared(resources)):
            if shared not in total:
                raise Refusal(f"{quote(str(shared))} has been destroyed", "conflict")
            left += shared
    for offer in offers:
        books.close_offer(claimant, agent, offer)
    if conversions:
        agent_moves.set_total(books, agent, total)
    for resources in launched:
        books.start_using(claimant, agent, resources, count=0)
    books.touch(agent)
    if left and deadline is not None:
        books.filters.add(claimant, {agent: left}, deadline)
    books.tidy(claimant)


def use(books: Books, framework: Framework, role: str, agent: Agent, resources: Resources) -> None:
    if role not in framework.claimants:
        check_role(role)
    if resources:
        books.start_using(books.claimant(framework, role), agent, resources, count=1)
        books.touch(agent)


def finish(books: Books, framework: Framework, role: str, agent: Agent, resources: Resources) -> None:
    claimant = framework.claimants.get(role)
    used = agent.uses.get(claimant) if claimant else None
    # Only scalars are checked: tasks learnt from an agent may overlap in ports, which are then held once.
    if (resources if used is None else resources - used).quantities():
        raise Refusal(
            f"{quote(str(resources))} is not in use by {quote(framework.id)} "
            f"in role {quote(role)} on agent {quote(agent.info.id)}",
            "conflict",
        )
    if claimant and used:
        books.stop_using(claimant, agent, resources)
        books.touch(agent)
        books.tidy(claimant)


def convert(books: Books, agent: Agent, conversion: Conversion) -> None:
    _, total = _converted(agent, agent.unheld(), [conversion])
    agent_moves.set_total(books, agent, total)


def carve(books: Books, framework: Framework, role: str, agent: Agent, conversion: Conversion) -> Offer:
    """Make one offer of exactly an amount, converted, out of a claimant's offers. Traces speak in amounts."""
    offers = [offer for offer in agent.offers() if (offer.framework_id, offer.role) == (framework.id, role)]
    consumed, converted = conversion
    offered = Resources.total([offer.resources for offer in offers])
    if not offers or consumed not in offered:
        raise Refusal(
            f"{quote(str(consumed))} is not on offer to {quote(framework.id)} "
            f"in role {quote(role)} on agent {quote(agent.info.id)}",
            "conflict",
        )
    claimant = framework.claimants[role]
    _, total = _converted(agent, offered, [] if converted is consumed else [conversion])
    for offer in offers:
        books.close_offer(claimant, agent, offer)
    if total is not agent.total:
        agent_moves.set_total(books, agent, total)
    for part in [*filter(None, [offered - consumed]), converted]:
        carved = books.open_offer(claimant, agent, part, offers[0].made_at)
        books.charge(claimant, agent, part, 1)
    books.touch(agent)
    return carved


def volume_in_use(agent: Agent, volume: Resources) -> bool:
    return any(
        kind in used.others for kind in volume.others if kind.volume_id for used in agent.uses.values()
    )


def _owner(books: Books, offers: Sequence[Offer]) -> Framework:
    framework = books.framework(offers[0].framework_id)
    live = framework.offers
    if len({offer.id for offer in offers if live.get(offer.id) is offer}) < len(offers):
        raise Refusal(f"offers must be distinct, outstanding, and made to {quote(framework.id)}", "conflict")
    return framework


def _converted(agent: Agent, at_hand: Resources, conversions: Sequence[Conversion]) -> Conversion:
    """What the resources at hand and the agent's total would become."""
    total = agent.total
    for consumed, converted in conversions:
        if consumed not in total:
            raise Refusal(f"agent {quote(agent.info.id)} does not have {quote(str(consumed))}", "conflict")
        if consumed not in at_hand:
            raise Refusal(f"{quote(str(consumed))} is in use, or on offer to someone else", "conflict")
        if volume_in_use(agent, _shared(consumed)):
            raise Refusal(f"{quote(str(consumed))} is in use", "conflict")
        if consumed.quantities() != converted.quantities():
            raise Refusal(f"{quote(str(consumed))} and {quote(str(converted))} differ in amount")
        total -= consumed
        if any(kind.indivisible and kind in total.others for kind in converted.others):
            raise Refusal(f"{quote(str(converted))} already exists on {quote(agent.info.id)}", "conflict")
        at_hand, total = at_hand - consumed + converted, total + converted
    return at_hand, total


def _shared(resources: Resources) -> Resources:
    return Resources({}, {kind: amount for kind, amount in resources.others.items() if kind.shared})
