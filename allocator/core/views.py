"""The books as operators read them. Nothing here looks at agents or offers."""

from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.framework import Framework
from apportion.allocator.core.books.nodes import Role
from apportion.allocator.core.books.tally import Tally, add_into
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.queries import Amounts, RoleView
from apportion.proto.names import lineage
from apportion.proto.resources.amounts import Quantities, to_values

_ZERO = Tally()


def totals(books: Books) -> tuple[Amounts, Amounts, Amounts]:
    root = books.tree.root
    return to_values(books.tree.totals), _amounts(root.used), _amounts(root, less=root.used)


def framework_use(books: Books, framework: Framework) -> tuple[float, Amounts, Amounts, float | None]:
    held, used = Tally(), Tally()
    for claimant in framework.claimants.values():
        held.include(claimant)
        used.include(claimant.used)
    return books.tree.scale.share(held), _amounts(used), _amounts(held, less=used), framework.last_offer


def roles(books: Books) -> list[RoleView]:
    tree, absent = books.tree, Role("", "")
    accounts = books.ledger.accounts if books.ledger else {}
    reserved: dict[str, Quantities] = {}
    for role, amounts in books.reserved.items():
        for ancestor in lineage(role):
            add_into(reserved.setdefault(ancestor, {}), amounts)
    weighted = {ancestor for role in tree.weights for ancestor in lineage(role)}
    survey = _Survey(tree.root)

    views = []
    for path in sorted({*tree.roles, *accounts, *reserved, *weighted}, key=lambda path: path.split("/")):
        node, account = tree.roles.get(path, absent), accounts.get(path)
        views.append(
            RoleView(
                role=path,
                weight=tree.weights.get(path, 1.0),
                share=tree.scale.share(node),
                fair_share=survey.fair_shares.get(node, 0.0),
                used=_amounts(node.used),
                offered=_amounts(node, less=node.used),
                reserved=to_values(reserved[path]) if path in reserved else {},
                consumed=_amounts(_with(node, reserved.get(path)), less=node.special),
                guarantees=to_values(account.guarantees) if account else {},
                limits=to_values(account.limits) if account else {},
                frameworks=sorted(node.own_members().keys() - {PODS}),
                filters=survey.filters.get(node, 0),
            )
        )
    return views


class _Survey:
    """What depends on a role's subtree or on its siblings."""

    def __init__(self, root: Role) -> None:
        self.filters: dict[Role, int] = {}
        self.fair_shares: dict[Role, float] = {}
        self._active: set[Role] = set()
        """Those that want or hold anything."""
        self._gather(root)
        self._divide(root, 1.0)

    def _gather(self, role: Role) -> None:
        filters = 0
        for member in role.members.values():
            filters += member.filter_count
            if member.wanting or member.agents or member.offer_count:
                self._active.add(role)
        for child in role.subroles.values():
            self._gather(child)
            filters += self.filters[child]
            if child in self._active:
                self._active.add(role)
        self.filters[role] = filters

    def _divide(self, role: Role, portion: float) -> None:
        active = [child for child in role.subroles.values() if child in self._active]
        weights = sum(child.weight for child in active)
        for child in active:
            self.fair_shares[child] = portion * child.weight / weights
            if child.subroles:
                self._divide(child, self.fair_shares[child])


def _with(tally: Tally, amounts: Quantities | None) -> Tally:
    if not amounts:
        return tally
    both = Tally()
    both.include(tally)
    for name, units in amounts.items():
        both.add(name, units)
    return both


def _amounts(tally: Tally, less: Tally = _ZERO) -> Amounts:
    """To the nearest thousandth, without zeros."""
    amounts = {}
    if (left := tally.cpus - less.cpus) > 0.5:
        amounts["cpus"] = round(left) / 1000
    if (left := tally.mem - less.mem) > 0.5:
        amounts["mem"] = round(left) / 1000
    if (left := tally.disk - less.disk) > 0.5:
        amounts["disk"] = round(left) / 1000
    for name, units in tally.rest.items():
        if left := units - less.rest.get(name, 0):
            amounts[name] = left / 1000
    return amounts
