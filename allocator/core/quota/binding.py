"""Which bounds of quota are in somebody's way, and by how much."""

from collections.abc import Iterable

from apportion.allocator.core.quota.ledger import Ledger
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.rules import Headroom
from apportion.proto.messages.queries import BindingLimit
from apportion.proto.resources.amounts import Quantities, format_amount, grain, round_down, to_value


def headroom(ledger: Ledger, role: str, guarantees: bool) -> list[Headroom]:
    bounds = []
    for nearest in ledger.account_of(role).binding:
        for budget in nearest.lineage():
            owed = nearest.owed() - (budget.parent.owed() if budget.parent else 0)
            left = budget.room(owed) if guarantees else budget.left() if budget.parent else None
            if left is not None:
                # Guarantees that the cluster cannot meet do not take from each other.
                bounds.append(
                    Headroom(
                        budget.role, budget.name, left if budget.parent else max(left, min(owed, budget.free))
                    )
                )
    return bounds


def binding_limits(ledger: Ledger, role: str, wanted: Quantities) -> list[BindingLimit]:
    """The nearest first."""
    found = []
    for account in ledger.account_of(role).lineage():
        for name, left in sorted(account.left().items()):
            if wanted.get(name) and left < wanted[name]:
                limit = ledger.quotas[account.role][1][name]
                found.append(_described(account.role, name, limit - left, limit, wanted[name]))
    return found


def limits_on(ledger: Ledger, role: str, claimants: Iterable[Claimant]) -> list[BindingLimit]:
    """The limits that leave nothing, or less than the size of one of these frameworks."""
    account = ledger.account_of(role)
    if not account.limited:
        return []
    wanted = {budget.name: grain(budget.name) for budget in account.binding}
    for claimant in claimants:
        size = claimant.size()
        for amounts in claimant.demands.minimum.alternatives if size is None else [size.footprint().plain]:
            wanted |= {name: max(units, wanted[name]) for name, units in amounts.items() if name in wanted}
    return binding_limits(ledger, role, wanted)


def _described(role: str, name: str, consumed: int, limit: int, wanted: int) -> BindingLimit:
    used, most, size = (format_amount(name, round_down(name, units)) for units in (consumed, limit, wanted))
    text = f"{role} is at its limit: {name} {used} of {most}"
    if consumed + grain(name) <= limit:
        text += f", which leaves less than the {size} wanted"
    return BindingLimit(role, name, to_value(name, consumed), to_value(name, limit), text)
