"""The books as operators read them. Nothing here looks at agents or offers."""

from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.framework import Framework
from apportion.allocator.core.books.nodes import OWN, Node, Role
from apportion.allocator.core.books.tally import Tally, add_into
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.queries import Amounts, RoleView
from apportion.proto.names import lineage
from apportion.proto.resources.amounts import Quantities, grain, to_values

_Thousandths = dict[str, float]


def totals(books: Books) -> tuple[Amounts, Amounts, Amounts]:
    return to_values(books.tree.totals), *_used_and_offered(books.tree.root, books.tree.root.used)


def framework_use(books: Books, framework: Framework) -> tuple[float, Amounts, Amounts, float | None]:
    held, used = Tally(), Tally()
    for claimant in framework.claimants.values():
        held.include(claimant)
        used.include(claimant.used)
    return books.tree.scale.share(held), *_used_and_offered(held, used), framework.last_offer


def roles(books: Books) -> list[RoleView]:
    tree = books.tree
    accounts = books.ledger.accounts if books.ledger else {}
    reserved: dict[str, Quantities] = {}
    for role, amounts in books.reserved.items():
        for ancestor in lineage(role):
            add_into(reserved.setdefault(ancestor, {}), amounts)
    weighted = {ancestor for role in tree.weights for ancestor in lineage(role)}
    fair_shares: dict[Node, float] = {}
    _divide(tree.root, 1.0, fair_shares)
    filters: dict[Node, int] = {}
    _count_filters(tree.root, filters)
    absent = Role("", "")

    views = []
    for path in sorted({*tree.roles, *accounts, *reserved, *weighted}, key=lambda path: path.split("/")):
        node, account = tree.roles.get(path, absent), accounts.get(path)
        used, offered = _used_and_offered(node, node.used)
        consumed = _less(node.thousandths(), node.special.thousandths())
        for name, units in reserved.get(path, {}).items():
            consumed[name] = consumed.get(name, 0) + units / grain(name)
        views.append(
            RoleView(
                role=path,
                weight=tree.weights.get(path, 1.0),
                share=tree.scale.share(node),
                fair_share=fair_shares.get(node, 0.0),
                used=used,
                offered=offered,
                reserved=to_values(reserved.get(path, {})),
                consumed=_amounts(consumed),
                guarantees=to_values(account.guarantees) if account else {},
                limits=to_values(account.limits) if account else {},
                frameworks=sorted(node.own_members().keys() - {PODS}),
                filters=filters.get(node, 0),
            )
        )
    return views


def _divide(role: Role, portion: float, fair_shares: dict[Node, float]) -> None:
    active = [child for child in role.subroles.values() if _is_active(child)]
    weights = sum(child.weight for child in active)
    for child in active:
        fair_shares[child] = portion * child.weight / weights
        if child.name != OWN:
            _divide(child, fair_shares[child], fair_shares)


def _is_active(role: Role) -> bool:
    return any(claimant.wanting or claimant.agents or claimant.offer_count for claimant in role.claimants())


def _count_filters(role: Role, counts: dict[Node, int]) -> int:
    counts[role] = sum(member.filter_count for member in role.members.values())
    counts[role] += sum(_count_filters(child, counts) for child in role.subroles.values())
    return counts[role]


def _used_and_offered(held: Tally, used: Tally) -> tuple[Amounts, Amounts]:
    in_use = used.thousandths()
    return _amounts(in_use), _amounts(_less(held.thousandths(), in_use))


def _less(whole: _Thousandths, part: _Thousandths) -> _Thousandths:
    return {name: amount - part.get(name, 0) for name, amount in whole.items()}


def _amounts(thousandths: _Thousandths) -> Amounts:
    return {name: round(amount) / 1000 for name, amount in sorted(thousandths.items()) if amount > 0.5}
