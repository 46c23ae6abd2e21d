"""Which offers to take back after a change of quota."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from apportion.allocator.core.books.books import Books
from apportion.allocator.core.quota.ledger import Account, Ledger
from apportion.proto.messages.offers import Offer
from apportion.proto.names import is_within
from apportion.proto.resources import NOTHING
from apportion.proto.resources.amounts import Quantities

_OFFERS_AT_ONCE = 2000


def offers_against_quota(books: Books, roles: Iterable[str]) -> Iterator[list[Offer]]:
    """The subtrees' offers until their limits hold, then others' until guarantees can be met.

    Rescind each batch, which may be empty, before asking for the next. Anything else may change meanwhile.
    """
    ledger, overdrawn = books.ledger, set[str]()
    if not (ledger.accounts and books.holdings.offer_count):
        return
    for role in roles:
        overdrawn.update(account.role for account in ledger.account_of(role).lineage() if _excess(account))
        yield []
    for role in (*sorted(overdrawn, reverse=True), ""):
        offers = _newest_first(books, role) if _excess(ledger.account_of(role)) else []
        for start in range(0, len(offers), _OFFERS_AT_ONCE):
            yield _relieving(books, ledger.account_of(role), offers[start : start + _OFFERS_AT_ONCE])
        yield []


def _newest_first(books: Books, role: str) -> list[Offer]:
    holders = {claimant.name for claimant in books.claimants_under(role) if claimant.offer_count}
    offers = (offer for name in holders for offer in books.frameworks.get(name).offers.by_id().values())
    within = (offer for offer in offers if not role or is_within(offer.role, role))
    return sorted(within, key=attrgetter("id"), reverse=True)


def _relieving(books: Books, account: Account, offers: list[Offer]) -> list[Offer]:
    """Those that are still outstanding and would lessen the account's excess."""
    ledger, excess, chosen = books.ledger, _excess(account), []
    for offer in offers:
        if not excess:
            break
        framework = books.frameworks.by_id.get(offer.framework_id)
        if framework is None or offer.id not in framework.offers.by_id():
            continue
        _suppose_held(ledger, offer, False)
        before, excess = excess, _excess(account)
        if excess == before:
            _suppose_held(ledger, offer, True)
        else:
            chosen.append(offer)
    for offer in chosen:
        _suppose_held(ledger, offer, True)
    return chosen


def _suppose_held(ledger: Ledger, offer: Offer, held: bool) -> None:
    ledger.consume(offer.role, offer.resources.footprint().plain, 1 if held else -1)
    ledger.count_free(*((offer.resources, NOTHING) if held else (NOTHING, offer.resources)))


def _excess(account: Account) -> Quantities:
    """By how much the account lacks room for what it consumes and what is held back beneath it."""
    budgets = [(budget, budget.left()) for budget in account.budgets.values()]
    return {
        each.name: each.beneath - left for each, left in budgets if left is not None and each.beneath > left
    }
