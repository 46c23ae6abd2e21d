"""Which offers to take back: for a new quota, or for a queue of pods that is below its share."""

from collections.abc import Iterable, Iterator

from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.nodes import OWN, Node, Role
from apportion.allocator.core.quota.ledger import Account, Ledger, plain_amounts
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import Offer
from apportion.proto.resources.amounts import Quantities


def offers_against_quota(books: Books, roles: Iterable[str]) -> list[Offer]:
    """The subtrees' offers until their limits hold, then others' until guarantees can be met."""
    ledger = books.ledger
    if ledger is None or not books.offer_count:
        return []
    accounts = {account: None for role in roles for account in ledger.account_of(role).lineage()}
    chosen: dict[int, Offer] = {}
    for account in (*sorted(accounts, key=lambda account: account.role, reverse=True), ledger.root):
        _relieve(books, ledger, account, chosen)
    for offer in chosen.values():
        ledger.suppose_returned(offer.role, plain_amounts(offer.resources), -1)
    return list(chosen.values())


def _relieve(books: Books, ledger: Ledger, account: Account, chosen: dict[int, Offer]) -> None:
    excess = _excess(ledger, account)
    if not excess:
        return
    offers = [offer for claimant in books.tree.claimants_under(account.role) for offer in claimant.offers()]
    for offer in sorted(offers, key=lambda offer: offer.id, reverse=True):
        if offer.id in chosen:
            continue
        amounts = plain_amounts(offer.resources)
        ledger.suppose_returned(offer.role, amounts)
        after = _excess(ledger, account)
        if after == excess:
            ledger.suppose_returned(offer.role, amounts, -1)
            continue
        chosen[offer.id], excess = offer, after
        if not excess:
            return


def _excess(ledger: Ledger, account: Account) -> Quantities:
    """By how much the account lacks room for what it consumes and what is held back beneath it."""
    if account is ledger.root:
        room = {name: ledger.free.get(name, 0) for name in account.beneath}
    else:
        room = {name: limit - account.consumed.get(name, 0) for name, limit in account.limits.items()}
    return {name: over for name, left in room.items() if (over := account.beneath.get(name, 0) - left) > 0}


def stale_offers(books: Books, role: str, made_before: float) -> list[Offer]:
    """The old offers of those who are better off than the role's queue, the best off first."""
    if not books.offer_count:
        return []
    return [
        offer
        for rival in _better_off(books, role)
        for claimant in rival.claimants()
        for offer in claimant.offers()
        if offer.made_at < made_before
    ]


def _better_off(books: Books, role: str) -> Iterator[Node]:
    """At each level on the way down to the queue, the siblings with a higher weighted share."""
    scale = books.tree.scale

    def share(node: Node | None) -> float:
        return scale.share(node) / node.weight if node else 0.0

    parent: Node | None = books.tree.root
    for name in (*role.split("/"), OWN, PODS):
        if not isinstance(parent, Role):
            return
        if name == OWN and not parent.subroles:
            continue
        ours = parent.members.get(PODS) if name == PODS else parent.subroles.get(name)
        bar = share(ours)
        yield from sorted((node for node in parent.children() if share(node) > bar), key=share, reverse=True)
        parent = ours
