"""Which offers to take back after a change of quota."""

from collections.abc import Iterable

from apportion.allocator.core.books.books import Books
from apportion.allocator.core.quota.ledger import Account, Ledger
from apportion.proto.messages.offers import Offer
from apportion.proto.resources import NOTHING
from apportion.proto.resources.amounts import Quantities


def offers_against_quota(books: Books, roles: Iterable[str]) -> list[Offer]:
    """The subtrees' offers until their limits hold, then others' until guarantees can be met."""
    ledger = books.ledger
    if not (ledger.accounts and books.holdings.offer_count):
        return []
    accounts = {account: None for role in roles for account in ledger.account_of(role).lineage()}
    chosen: dict[int, Offer] = {}
    for account in (*sorted(accounts, key=lambda account: account.role, reverse=True), ledger.root):
        _relieve(books, account, chosen)
    for offer in chosen.values():
        _suppose_held(ledger, offer, True)
    return list(chosen.values())


def _relieve(books: Books, account: Account, chosen: dict[int, Offer]) -> None:
    excess = _excess(account)
    if not excess:
        return
    offers = [offer for claimant in books.claimants_under(account.role) for offer in claimant.offers()]
    for offer in sorted(offers, key=lambda offer: offer.id, reverse=True):
        if offer.id in chosen:
            continue
        _suppose_held(books.ledger, offer, False)
        after = _excess(account)
        if after == excess:
            _suppose_held(books.ledger, offer, True)
            continue
        chosen[offer.id], excess = offer, after
        if not excess:
            return


def _suppose_held(ledger: Ledger, offer: Offer, held: bool) -> None:
    ledger.consume(offer.role, offer.resources.footprint().plain, 1 if held else -1)
    ledger.count_free(*((offer.resources, NOTHING) if held else (NOTHING, offer.resources)))


def _excess(account: Account) -> Quantities:
    """By how much the account lacks room for what it consumes and what is held back beneath it."""
    budgets = [(budget, budget.left()) for budget in account.budgets.values()]
    return {
        each.name: each.beneath - left for each, left in budgets if left is not None and each.beneath > left
    }
