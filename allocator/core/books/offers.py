"""What becomes of offers: checking the answers to them, and carrying those out."""

from collections.abc import Sequence

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.agents import Agents
from apportion.allocator.core.books.filters import OfferFilters
from apportion.allocator.core.books.frameworks import Framework, Frameworks
from apportion.allocator.core.books.holdings import Holdings
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.offers import Offer
from apportion.proto.resources import Resources

Conversion = tuple[Resources, Resources]
"""What is consumed, and what it becomes."""


class Offers:
    """A deadline is that of the filter to set, if any."""

    def __init__(self, agents: Agents, frameworks: Frameworks, holdings: Holdings, filters: OfferFilters):
        self._agents = agents
        self._frameworks = frameworks
        self._holdings = holdings
        self._filters = filters

    def recover(self, offers: Sequence[Offer], deadline: int | None = None, declined: bool = False) -> None:
        framework = self._owner(offers)
        by_role = {offers[0].role: offers} if len(framework.claimants) == 1 else _by_role(offers)
        for role, group in by_role.items():
            claimant = framework.claimants[role]
            self._holdings.recover(claimant, group, declined)
            if deadline is not None:
                self._filters.add(claimant, self._by_agent(group), deadline)
            self._frameworks.tidy(claimant)

    def accept(
        self,
        offers: Sequence[Offer],
        conversions: Sequence[Conversion],
        launched: Sequence[Resources],
        deadline: int | None,
    ) -> None:
        first = offers[0]
        claimant, agent = self._owner(offers).claimants[first.role], self._agents.get(first.agent.id)
        left = first.resources
        for offer in offers[1:]:
            if offer.role != first.role or offer.agent.id != agent.id:
                raise Refusal("offers that are accepted together must share a role and an agent")
            left += offer.resources
        left, total = _converted(agent, left, conversions)
        for resources in launched:
            left = _after_launch(left, resources, total)
        self._holdings.recover(claimant, offers, not (launched or conversions))
        if conversions:
            self._holdings.set_total(agent, total)
        for resources in launched:
            self._holdings.launch(claimant, agent, resources)
        if deadline is not None and left:
            self._filters.add(claimant, {agent: left}, deadline)
        self._frameworks.tidy(claimant)

    def convert_free(self, agent: Agent, conversion: Conversion) -> None:
        _converted(agent, agent.unheld, [conversion])
        self._holdings.convert(agent, *conversion)

    def carve(self, framework: Framework, role: str, agent: Agent, conversion: Conversion) -> Offer:
        """Make one offer of exactly an amount, converted, out of a claimant's. Traces speak in amounts."""
        offers = [each for each in agent.offers() if (each.framework_id, each.role) == (framework.id, role)]
        consumed, converted = conversion
        offered = Resources.total([offer.resources for offer in offers])
        if not offers or consumed not in offered:
            raise Refusal(
                f"{quote(str(consumed))} is not on offer to {quote(framework.id)} "
                f"in role {quote(role)} on agent {quote(agent.id)}",
                "conflict",
            )
        claimant = framework.claimants[role]
        _, total = _converted(agent, offered, [] if converted is consumed else [conversion])
        self._holdings.recover(claimant, offers, False)
        if total is not agent.total:
            self._holdings.set_total(agent, total)
        for part in [*filter(None, [offered - consumed]), converted]:
            carved = self._holdings.open_offer(claimant, agent, part, offers[0].made_at)
            claimant.charge(agent, part, 1, 0)
        claimant.file_offers()
        return carved

    def _owner(self, offers: Sequence[Offer]) -> Framework:
        framework = self._frameworks.get(offers[0].framework_id)
        live = framework.offers.by_id()
        if len({offer.id for offer in offers if live.get(offer.id) is offer}) < len(offers):
            problem = f"offers must be distinct, outstanding, and made to {quote(framework.id)}"
            raise Refusal(problem, "conflict")
        return framework

    def _by_agent(self, offers: Sequence[Offer]) -> dict[Agent, Resources]:
        sums: dict[Agent, Resources] = {}
        for offer in offers:
            agent = self._agents.get(offer.agent.id)
            sums[agent] = sums[agent] + offer.resources if agent in sums else offer.resources
        return sums


def _by_role(offers: Sequence[Offer]) -> dict[str, Sequence[Offer]]:
    groups: dict[str, list[Offer]] = {}
    for offer in offers:
        groups.setdefault(offer.role, []).append(offer)
    return dict(groups)


def _after_launch(left: Resources, task: Resources, total: Resources) -> Resources:
    if task not in left:
        raise Refusal(f"{quote(str(task))} is more than is left of the offer, {quote(str(left))}")
    if not task.footprint().shared:
        return left - task
    if (shared := _shared(task)) not in total:
        raise Refusal(f"{quote(str(shared))} has been destroyed", "conflict")
    return left - task + shared


def _converted(agent: Agent, at_hand: Resources, conversions: Sequence[Conversion]) -> Conversion:
    """What the resources at hand and the agent's total would become."""
    total = agent.total
    for consumed, converted in conversions:
        if consumed not in total:
            raise Refusal(f"agent {quote(agent.id)} does not have {quote(str(consumed))}", "conflict")
        if consumed not in at_hand:
            raise Refusal(f"{quote(str(consumed))} is in use, or on offer to someone else", "conflict")
        if agent.uses_volume(_shared(consumed)):
            raise Refusal(f"{quote(str(consumed))} is in use", "conflict")
        if consumed.quantities() != converted.quantities():
            raise Refusal(f"{quote(str(consumed))} and {quote(str(converted))} differ in amount")
        total -= consumed
        if any(kind.indivisible and kind in total.others for kind in converted.others):
            raise Refusal(f"{quote(str(converted))} already exists on {quote(agent.id)}", "conflict")
        at_hand, total = at_hand - consumed + converted, total + converted
    return at_hand, total


def _shared(resources: Resources) -> Resources:
    return Resources({}, {kind: amount for kind, amount in resources.others.items() if kind.shared})
