"""The books as operators read them. Nothing here looks at agents or offers."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping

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
_ABSENT = Role("", "", 1.0)


def totals(books: Books) -> tuple[Amounts, Amounts, Amounts]:
    root, queues = books.tree.root, books.frameworks.pods.claimants
    offered, used = _held(root, [queues[role] for role in books.ledger.nominated]), root.used.quantities()
    add_into(offered, used, -1)
    return to_values(books.tree.totals), _amounts(used), _amounts(offered)


def framework_use(books: Books, framework: Framework) -> tuple[float, Amounts, Amounts, float | None]:
    used: Quantities = {}
    offered: Quantities = {}
    for claimant in framework.claimants.values():
        add_into(used, claimant.used.quantities())
        add_into(offered, claimant.offered())
    held = dict(used)
    add_into(held, offered)
    return books.tree.scale().share_of(held), _amounts(used), _amounts(offered), framework.last_offer()


def roles(books: Books, after: str, deserved: Mapping[str, float] | None) -> Iterator[RoleView]:
    """Each is as it stands when it is reached. Without `deserved`, fair shares are left out too."""
    paths = sorted(_known_roles(books).union(filter(None, deserved or ())), key=_in_tree_order)
    start = bisect_right(paths, _in_tree_order(after), key=_in_tree_order) if after else 0
    reserved, fair = books.reserved_by_subtree(), {} if deserved is None else _fair_shares(books)
    deserved = deserved or {}
    for path in paths[start:]:
        yield _role(books, path, reserved.get(path, {}), fair.get(path, 0.0), deserved.get(path, 0.0))


def _role(books: Books, path: str, reserved: Quantities, fair: float, deserved: float) -> RoleView:
    role, claimants = books.tree.roles.get(path, _ABSENT), books.claimants_under(path)
    held, used = _held(role, claimants), role.used.quantities()
    offered, consumed = dict(held), dict(reserved)
    add_into(offered, used, -1)
    frameworks, wanting, filters = [], [], 0
    for claimant in claimants:
        filters += books.filters.counts.get(claimant, 0)
        if claimant.agent_ids or claimant.offer_count:
            add_into(consumed, claimant.consumed())
        if claimant.role == path and not claimant.is_queue:
            frameworks.append(claimant.name)
        if claimant.wanting:
            wanting.append(claimant)
    guarantees, limits = books.ledger.quotas.get(path, ({}, {}))
    return RoleView(
        role=path,
        weight=books.tree.weights.get(path, 1.0),
        share=books.tree.scale().share_of(held) if held else 0.0,
        fair_share=fair,
        used=_amounts(used),
        offered=_amounts(offered),
        reserved=to_values(reserved),
        consumed=_amounts(consumed),
        guarantees=to_values(guarantees),
        limits=to_values(limits),
        frameworks=sorted(frameworks),
        filters=filters,
        deserved_share=deserved,
        binding=limits_on(books.ledger, path, wanting),
    )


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
    known = {*books.tree.roles, *books.ledger.accounts, *books.tree.weights, *books.ledger.reserved}
    parents = {role.rpartition("/")[0] for role in known if "/" in role}
    return known.union(*map(lineage, parents - known))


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
        weights = sum([child.weight for child in children])
        for child in children:
            if child.name != OWN:
                shares[child.path] = shares[parent.path] * child.weight / weights
                if len(child.children) > (OWN in child.children):
                    parents.append(child)
    return shares


def _held(holder: Holder, claimants: list[Claimant]) -> Quantities:
    """Without what these claimants beneath it have nominated, which counts only in the order."""
    held = holder.quantities()
    for claimant in claimants:
        add_into(held, claimant.nominated.plain, -1)
    return held


def _in_tree_order(path: str) -> str:
    """A role's sub-roles come straight after it."""
    return path.replace("/", "\0")


def _amounts(quantities: Quantities) -> Amounts:
    """To the nearest thousandth, without zeros."""
    amounts = {}
    for name, units in quantities.items():
        if (thousandths := round(units / grain(name))) > 0:
            amounts[name] = thousandths / 1000
    return amounts
