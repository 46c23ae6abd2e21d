"""One cycle, stage by stage: guarantees, then everyone, then inverse offers."""

from collections.abc import Collection
from operator import attrgetter

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.cycle.batch import Batch
from apportion.allocator.core.cycle.passes import Pass, ServeQueue
from apportion.allocator.core.cycle.shuffle import shuffled
from apportion.allocator.core.rules import Cycle, Pace
from apportion.proto.durations import to_seconds
from apportion.proto.messages.offers import InverseOffer, Offer


def run_cycle(
    books: Books, now: int, only: Collection[Agent] | None, pace: Pace | None, serve_queue: ServeQueue | None
) -> tuple[Cycle, list[Agent]]:
    """Covers `only` those agents, or all of them. Also returns those that the pace left no time for."""
    batch, salt = Batch(books.holdings, to_seconds(now)), f"{books.rules.seed}/{now}"
    reach: list[int] = []
    left: list[Agent] = []

    def run_pass(first: bool, agents: list[Agent]) -> list[Agent]:
        agents = _in_order(books, agents, f"{salt}/{'first' if first else 'second'}")
        strides = pace() if pace else [len(agents)]
        reach.append(Pass(books, batch, first, serve_queue).run(agents, f"{salt}/lottery/{first}", strides))
        left.extend(agents[reach[-1] :])
        return agents

    if books.contenders.any_framework() and books.agents.open and (only is None or only):
        covered = only
        if _someone_is_owed(books):
            agents = run_pass(True, books.agents.open_among(only))
            covered = agents[: reach[0]] if left else only  # Guarantees come first on each agent.
        if books.contenders.sorter.root.size:
            run_pass(False, books.agents.take_open(covered))
        books.agents.reopen_all(left)
    offers = batch.finish()
    if books.maintenance.scheduled:
        _review_offered(books, offers.values())
    return Cycle(offers, _ask_to_leave(books, now, only), reach=reach if left else None), left


def _someone_is_owed(books: Books) -> bool:
    if not books.ledger.holds_back(None):
        return False
    roles, sorter = books.tree.roles, books.contenders.sorter
    return any(
        account.slack() and sorter.size_under(roles.get(role))
        for role, account in books.ledger.accounts.items()
    )


def _in_order(books: Books, agents: list[Agent], salt: str) -> list[Agent]:
    return sorted(agents, key=attrgetter("id")) if books.rules.order == "id" else shuffled(agents, salt)


def _review_offered(books: Books, batches: Collection[list[Offer]]) -> None:
    maintenance = books.maintenance
    if len(maintenance.scheduled) < sum(map(len, batches)) // 10:  # Quicker than a look at each offer.
        agents = list(maintenance.scheduled)
    else:
        agents = [books.agents.get(offer.agent.id) for offers in batches for offer in offers]
    for agent in agents:
        maintenance.review(agent)


def _ask_to_leave(books: Books, now: int, only: Collection[Agent] | None) -> dict[str, list[InverseOffer]]:
    made: dict[str, list[InverseOffer]] = {}
    for agent, framework in books.maintenance.to_ask(only):
        inverse_offer = books.maintenance.ask(agent, framework, books.holdings.new_offer_id(), now)
        made.setdefault(framework.id, []).append(inverse_offer)
    return made
