"""What makes a set of quotas valid."""

from collections.abc import Generator, Iterator, Sequence

from apportion.allocator.core.books.books import Books
from apportion.allocator.core.quota.ledger import Ledger
from apportion.proto.errors import Refusal, quote
from apportion.proto.limits import ROLE_DEPTH
from apportion.proto.messages.operators import Quota
from apportion.proto.names import check_role
from apportion.proto.resources import Kind
from apportion.proto.resources.amounts import Quantities, add_into, format_amount, to_units

_Bounds = tuple[Quantities, Quantities]
"""Guarantees and limits."""
_UNBOUNDED: _Bounds = {}, {}


def check_quotas(books: Books, quotas: Sequence[Quota], force: bool) -> Iterator[None]:
    """Judges the quotas as they would be afterwards. Where it yields, anything but quota may change."""
    changes: dict[str, _Bounds] = {}
    for quota in quotas:
        if quota.role in changes:
            raise Refusal(f"role {quote(quota.role)} is given quota twice")
        changes[quota.role] = _read(quota)
        yield
    promised = yield from _check_nesting(books.ledger, changes, force)
    if force:
        return
    capacity = _capacity(books)
    for role, (guarantees, _) in changes.items():
        _check_capacity(guarantees, books.ledger.quotas.get(role, _UNBOUNDED)[0], promised, capacity)
        yield
    consumption = books.consumption(with_offers=False)  # Offers can be rescinded.
    for role, (_, limits) in changes.items():
        _check_consumption(role, limits, consumption(role) if limits else {})
        yield


def in_units(quota: Quota) -> _Bounds:
    guarantees = {name: to_units(name, value) for name, value in quota.guarantees.items() if value}
    return guarantees, {name: to_units(name, value) for name, value in quota.limits.items()}


def _read(quota: Quota) -> _Bounds:
    check_role(quota.role)
    for name in (*quota.guarantees, *quota.limits):
        Kind(name).check()
    guarantees, limits = in_units(quota)
    for name, units in guarantees.items():
        if units > limits.get(name, units):
            raise Refusal(
                f"the guarantee of {quote(quota.role)}, {_spelt(name, units)}, "
                f"is above its limit, {_spelt(name, limits[name])}"
            )
    return guarantees, limits


def _check_nesting(
    ledger: Ledger, changes: dict[str, _Bounds], force: bool
) -> Generator[None, None, Quantities]:
    """The changed roles and their ancestors, the deepest first. Returns what is guaranteed in all."""
    # By depth and role: how much more its sub-roles are going to be promised.
    growth: list[dict[str, Quantities]] = [{} for _ in range(ROLE_DEPTH + 1)]
    for role in changes:
        growth[role.count("/") + 1][role] = {}
        yield
    for depth in range(ROLE_DEPTH, 0, -1):
        while growth[depth]:
            role, children = growth[depth].popitem()
            standing, children_before = ledger.quotas.get(role, _UNBOUNDED), ledger.promised_beneath(role)
            guarantees, limits = changes.get(role, standing)
            add_into(children, children_before)
            _check_children(role, children, "guarantee", guarantees)
            _check_children(role, children, "limit", {} if force else limits)
            above = growth[depth - 1].setdefault(role.rpartition("/")[0], {})
            add_into(above, children | guarantees)
            add_into(above, children_before | standing[0], -1)
            yield
    promised = ledger.promised_beneath("")
    add_into(promised, growth[0].get("", {}))
    return promised


def _check_children(role: str, promised: Quantities, what: str, bound: Quantities) -> None:
    for name, units in promised.items():
        if units > bound.get(name, units):
            raise Refusal(
                f"the guarantees of the sub-roles of {quote(role)} add up to {_spelt(name, units)}, "
                f"which is above its own {what}, {_spelt(name, bound[name])}"
            )


def _capacity(books: Books) -> Quantities:
    """Without what is revocable."""
    capacity = dict(books.tree.totals)
    for agent in books.agents.by_id.values() if books.ledger.revocable else ():
        if agent.total.footprint().revocable:
            add_into(capacity, agent.total.where(lambda kind: kind.revocable).quantities(), -1)
    return capacity


def _check_capacity(
    guarantees: Quantities, before: Quantities, promised: Quantities, capacity: Quantities
) -> None:
    for name, units in guarantees.items():
        if units > before.get(name, 0) and promised[name] > capacity.get(name, 0):
            raise Refusal(
                f"guarantees would add up to {_spelt(name, promised[name])}, but the cluster has only "
                f"{_spelt(name, capacity.get(name, 0))}; use force (--force) to set them anyway",
                "conflict",
            )


def _check_consumption(role: str, limits: Quantities, consumed: Quantities) -> None:
    for name, limit in limits.items():
        if consumed.get(name, 0) > limit:
            raise Refusal(
                f"role {quote(role)} already consumes {_spelt(name, consumed[name])}, which is above the "
                f"limit {_spelt(name, limit)}; use force (--force) to set it anyway",
                "conflict",
            )


def _spelt(name: str, units: int) -> str:
    return f"{name}:{format_amount(name, units)}"
