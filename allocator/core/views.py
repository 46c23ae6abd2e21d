"""The books as operators read them. Nothing here looks at agents or offers."""

from bisect import bisect_right
from collections.abc import Mapping
from functools import lru_cache

from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.frameworks import Framework
from apportion.allocator.core.quota.binding import limits_on
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.roles.tree import OWN, Holder, Role
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.queries import Amounts, RoleView
from apportion.proto.messages.why import RoleStanding
from apportion.proto.names import lineage
from apportion.proto.resources.amounts import Quantities, add_into, grain, to_values

_MOST_NAMED = 5


def totals(books: Books) -> tuple[Amounts, Amounts, Amounts]:
    root, queues = books.tree.root, books.frameworks.pods.claimants
    offered = _offered(root, [queues[role] for role in books.ledger.nominated])
    return to_values(books.tree.totals), _amounts(root.used.quantities()), _amounts(offered)


def framework_use(books: Books, framework: Framework) -> tuple[float, Amounts, Amounts, float | None]:
    used: Quantities = {}
    offered: Quantities = {}
    for claimant in framework.claimants.values():
        add_into(used, claimant.used.quantities())
        add_into(offered, claimant.offered())
    held = dict(used)
    add_into(held, offered)
    return books.tree.scale().share_of(held), _amounts(used), _amounts(offered), framework.last_offer()


def roles(books: Books, after: str, limit: int | None, deserved: Mapping[str, float]) -> list[RoleView]:
    tree, reserved, absent = books.tree, books.reserved_by_subtree(), Role("", "", 1.0)
    paths = _in_tree_order(frozenset(_known_roles(books).union(filter(None, deserved))))
    start = bisect_right(paths, _parts(after), key=_parts) if after else 0
    fair_shares = _fair_shares(books)
    views = []
    for path in paths[start : None if limit is None else start + limit]:
        role, (guarantees, limits) = tree.roles.get(path, absent), books.ledger.quotas.get(path, ({}, {}))
        claimants = books.claimants_under(path)
        consumed = dict(reserved.get(path, {}))
        for claimant in claimants:
            add_into(consumed, claimant.consumed())
        views.append(
            RoleView(
                role=path,
                weight=tree.weights.get(path, 1.0),
                share=tree.scale().share_of(_held(role, claimants)),
                fair_share=fair_shares.get(path, 0.0),
                used=_amounts(role.used.quantities()),
                offered=_amounts(_offered(role, claimants)),
                reserved=to_values(reserved.get(path, {})),
                consumed=_amounts(consumed),
                guarantees=to_values(guarantees),
                limits=to_values(limits),
                frameworks=sorted(each.name for each in claimants if each.role == path and not each.is_queue),
                filters=sum(books.filters.counts.get(claimant, 0) for claimant in claimants),
                deserved_share=deserved.get(path, 0.0),
                binding=limits_on(books.ledger, path, (each for each in claimants if each.wanting)),
            )
        )
    return views


def standing(books: Books, role: str, deserved: Mapping[str, float]) -> RoleStanding:
    if role not in deserved and role not in _known_roles(books):
        raise Refusal(f"unknown role {quote(role)}", "unknown")
    subscribed = [each for each in books.claimants_under(role) if each.subscribed and not each.is_queue]
    wanting = [each for each in subscribed if each.wanting]
    ids = sorted({each.name for each in wanting})
    held = _held(books.tree.roles[role], books.claimants_under(role)) if role in books.tree.roles else {}
    share = books.tree.scale().share_of(held)
    suppressed = len({each.name for each in subscribed}) - len(ids)
    limits = limits_on(books.ledger, role, wanting)
    return RoleStanding(role, share, deserved.get(role, 0.0), limits, ids[:_MOST_NAMED], len(ids), suppressed)


def _known_roles(books: Books) -> set[str]:
    mentioned = (*books.tree.weights, *books.ledger.reserved)
    return {
        *books.tree.roles,
        *books.ledger.accounts,
        *(each for role in mentioned for each in lineage(role)),
    }


@lru_cache(maxsize=1)  # Each page of a listing asks for the same.
def _in_tree_order(paths: frozenset[str]) -> list[str]:
    return sorted(paths, key=_parts)


def _fair_shares(books: Books) -> dict[str, float]:
    """What the weights alone would give each role, among those that want or hold anything."""
    active: set[Holder] = set()
    for claimant in filter(Claimant.is_active, books.claimants_under("")):
        holder = claimant.parent
        while holder is not None and holder not in active:
            active.add(holder)
            holder = holder.parent
    shares, parents = {"": 1.0}, [books.tree.root]
    for parent in parents:
        children = [each for each in parent.children.values() if isinstance(each, Role) and each in active]
        weights = sum(child.weight for child in children)
        for child in children:
            if child.name != OWN:
                shares[child.path] = shares[parent.path] * child.weight / weights
                parents.append(child)
    return shares


def _held(holder: Holder, claimants: list[Claimant]) -> Quantities:
    """Without what these claimants beneath it have nominated, which counts only in the order."""
    held = holder.quantities()
    for claimant in claimants:
        add_into(held, claimant.nominated.plain, -1)
    return held


def _offered(holder: Holder, claimants: list[Claimant]) -> Quantities:
    offered = _held(holder, claimants)
    add_into(offered, holder.used.quantities(), -1)
    return offered


def _parts(path: str) -> list[str]:
    return path.split("/")


def _amounts(quantities: Quantities) -> Amounts:
    """To the nearest thousandth, without zeros."""
    thousandths = {name: round(units / grain(name)) for name, units in quantities.items()}
    return {name: amount / 1000 for name, amount in thousandths.items() if amount > 0}
