"""What makes a set of quotas valid."""

from collections.abc import Sequence

from apportion.allocator.core.books.books import Books
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.operators import Quota
from apportion.proto.names import check_role, lineage
from apportion.proto.resources import Kind
from apportion.proto.resources.amounts import Quantities, add_into, format_amount, to_units

_Bounds = tuple[Quantities, Quantities]
"""Guarantees and limits."""


def check_quotas(books: Books, quotas: Sequence[Quota], force: bool) -> dict[str, _Bounds]:
    """Judges the quotas as they would be afterwards. Returns the changes, in units."""
    changes: dict[str, _Bounds] = {}
    for quota in quotas:
        if quota.role in changes:
            raise Refusal(f"role {quote(quota.role)} is given quota twice")
        changes[quota.role] = _read(quota)
    tops = books.ledger.root.children
    # Unless the cluster's capacity comes into it, only the top-level roles concerned matter.
    concerned = {role.partition("/")[0] for role in changes} & tops.keys() if force else tops
    roles = (account.role for top in concerned for account in tops[top].subtree())
    standing = {role: books.ledger.quotas.get(role, ({}, {})) for role in roles}
    promised = _check_nesting(standing | changes, force)
    if not force:
        _check_capacity(books, promised, standing, changes)
        consumption = books.consumption(with_offers=False)  # Offers can be rescinded.
        for role, (_, limits) in changes.items():
            _check_consumption(role, limits, consumption(role) if limits else {})
    return changes


def _read(quota: Quota) -> _Bounds:
    check_role(quota.role)
    for name in (*quota.guarantees, *quota.limits):
        Kind(name).check()
    guarantees = {name: to_units(name, value) for name, value in quota.guarantees.items() if value}
    limits = {name: to_units(name, value) for name, value in quota.limits.items()}
    for name, units in guarantees.items():
        if units > limits.get(name, units):
            raise Refusal(
                f"the guarantee of {quote(quota.role)}, {_spelt(name, units)}, "
                f"is above its limit, {_spelt(name, limits[name])}"
            )
    return guarantees, limits


def _check_nesting(bounds: dict[str, _Bounds], force: bool) -> Quantities:
    """Returns what is guaranteed in all. A role with no guarantee of a name passes on its children's."""
    beneath: dict[str, Quantities] = {}
    roles = {ancestor for role in bounds for ancestor in lineage(role)}
    for role in sorted(roles, reverse=True):
        guarantees, limits = bounds.get(role, ({}, {}))
        children = beneath.pop(role, {})
        for name, units in children.items():
            for what, bound in (("guarantee", guarantees), ("limit", {} if force else limits)):
                if units > bound.get(name, units):
                    raise Refusal(
                        f"the guarantees of the sub-roles of {quote(role)} add up to {_spelt(name, units)}, "
                        f"which is above its own {what}, {_spelt(name, bound[name])}"
                    )
        add_into(beneath.setdefault(role.rpartition("/")[0], {}), children | guarantees)
    return beneath.get("", {})


def _check_capacity(
    books: Books, promised: Quantities, standing: dict[str, _Bounds], changes: dict[str, _Bounds]
) -> None:
    capacity = dict(books.tree.totals)
    for agent in books.agents.by_id.values() if books.ledger.revocable else ():
        add_into(capacity, agent.total.where(lambda kind: kind.revocable).quantities(), -1)
    for role, (guarantees, _) in changes.items():
        before = standing.get(role, ({}, {}))[0]
        for name, units in guarantees.items():
            if units > before.get(name, 0) and promised[name] > capacity.get(name, 0):
                raise Refusal(
                    f"guarantees would add up to {_spelt(name, promised[name])}, but the cluster has only "
                    f"{_spelt(name, capacity.get(name, 0))}; use force to set them anyway",
                    "conflict",
                )


def _check_consumption(role: str, limits: Quantities, consumed: Quantities) -> None:
    for name, limit in limits.items():
        if consumed.get(name, 0) > limit:
            raise Refusal(
                f"role {quote(role)} already consumes {_spelt(name, consumed[name])}, which is above the "
                f"limit {_spelt(name, limit)}; use force to set it anyway",
                "conflict",
            )


def _spelt(name: str, units: int) -> str:
    return f"{name}:{format_amount(name, units)}"
