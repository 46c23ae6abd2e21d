"""One cycle, stage by stage: guarantees, then everyone, then inverse offers."""

from collections.abc import Collection
from operator import attrgetter

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.cycle.batch import Batch
from apportion.allocator.core.cycle.passes import Pass, ServeQueue
from apportion.allocator.core.cycle.shuffle import shuffled
from apportion.allocator.core.rules import Cycle
from apportion.proto.durations import to_seconds
from apportion.proto.messages.offers import InverseOffer, Offer


def run_cycle(
    books: Books, now: int, only: Collection[Agent] | None, serve_queue: ServeQueue | None
) -> Cycle:
    """Covers `only` those agents, or all of them."""
    batch, salt = Batch(books.holdings, to_seconds(now)), f"{books.rules.seed}/{now}"
    if books.contenders.any_framework() and books.agents.open and (only is None or only):
        if _someone_is_owed(books):
            agents = _in_order(books, books.agents.open_among(only), f"{salt}/first")
            Pass(books, batch, True, serve_queue).run(agents, f"{salt}/lottery/True")
        if books.contenders.sorter.root.size:
            agents = _in_order(books, books.agents.take_open(only), f"{salt}/second")
            Pass(books, batch, False, serve_queue).run(agents, f"{salt}/lottery/False")
    offers = batch.finish()
    if books.maintenance.scheduled:
        _review_offered(books, offers.values())
    return Cycle(offers, _ask_to_leave(books, now, only), whole=only is None)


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
