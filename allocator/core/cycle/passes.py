"""One cycle, from its first pass to its inverse offers."""

from collections.abc import Collection
from itertools import count

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.cycle.deal import deal
from apportion.allocator.core.cycle.orders import Lottery, by_rank, order_agents, place_of
from apportion.allocator.core.cycle.run import Run
from apportion.allocator.core.cycle.walk import Walk
from apportion.allocator.core.rules import Cycle, Place
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import InverseOffer


def run_cycle(books: Books, now: int, only: Collection[Agent] | None, place: Place | None) -> Cycle:
    """Covers `only` those agents, or all of them. With none, it only places pods."""
    run = Run(books, now, place)
    if books.wanting and books.pool.open and (only is None or only):
        books.tree.rerank()
        if _someone_is_owed(books):
            Walk(run, first_pass=True).visit_all(_open_agents(run, only, "first"))
        if books.tree.root.ranked:
            _second_pass(run, only)
    offers = run.collect_offers()
    if place and books.queues:
        _serve_queues(run, past_frameworks=only is None)
    return Cycle(offers, _ask_to_leave(books, now, only) if books.maintenance.scheduled else {})


def _open_agents(run: Run, only: Collection[Agent] | None, stage: str) -> list[Agent]:
    candidates = run.books.pool.open
    agents = candidates if only is None else [agent for agent in only if agent in candidates]
    return order_agents(agents, run.books.rules, run.salt(stage))


def _someone_is_owed(books: Books) -> bool:
    if books.ledger is None or not any(books.ledger.root.beneath.values()):
        return False
    roles = books.tree.roles
    accounts = books.ledger.accounts.items()
    return any(path in roles and roles[path].ranked and account.slack() for path, account in accounts)


def _second_pass(run: Run, only: Collection[Agent] | None) -> None:
    books = run.books
    agents = _open_agents(run, only, "second")
    if books.ledger or books.rules.sorter == "random":
        Walk(run, first_pass=False).visit_all(agents)
        return
    if only is None:
        books.pool.open.clear()
    for agent in only or ():
        books.pool.open.pop(agent, None)
    deal(run, agents)


def _serve_queues(run: Run, past_frameworks: bool) -> None:
    """Frameworks may be passed over only once they have had their chance at every agent."""
    books, root = run.books, run.books.tree.root
    lottery = Lottery(run.salt("pods")) if books.rules.sorter == "random" else None
    for turn in count():
        if not books.queues:
            return
        if len(books.queues) == 1 and (past_frameworks or not books.wanting):
            break
        books.tree.rerank()
        order = lottery.draw(root, str(turn)) if lottery else by_rank(root)
        if past_frameworks and not lottery and books.wanting > 8 * len(books.queues):
            order = iter([min(books.queues, key=place_of)])
        first = next(claimant for claimant in order if claimant.name == PODS or not past_frameworks)
        if first.name != PODS:
            return
        run.serve(first)
    (last,) = books.queues
    while last.wanting:
        run.serve(last)


def _ask_to_leave(books: Books, now: int, only: Collection[Agent] | None) -> dict[str, list[InverseOffer]]:
    maintenance = books.maintenance
    made: dict[str, list[InverseOffer]] = {}
    for agent in maintenance.scheduled if only is None else filter(maintenance.scheduled.__contains__, only):
        ids = {claimant.name for claimant in agent.uses} | {offer.framework_id for offer in agent.offers()}
        for framework in maintenance.to_ask(agent, map(books.framework, sorted(ids - {PODS}))):
            made.setdefault(framework.id, []).append(
                maintenance.ask(agent, framework, next(books.offer_ids), now)
            )
    return made
