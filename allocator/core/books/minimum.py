"""The smallest offer worth making."""

from collections.abc import Iterable, Mapping

from apportion.proto.resources import Ranges, Resources
from apportion.proto.resources.amounts import Quantities, format_amount

Minimum = tuple[tuple[tuple[str, int], ...], ...]
"""Alternatives, each of (name, units) pairs. With none, anything will do."""


def minimum_of(alternatives: Iterable[Resources]) -> Minimum:
    minimum = tuple(tuple(sorted(_counted(alternative).items())) for alternative in alternatives)
    return minimum if all(minimum) else ()


def meets(resources: Resources, minimum: Minimum) -> bool:
    if not minimum:
        return bool(resources)
    return _met(resources.plain, minimum) or (bool(resources.others) and _met(_counted(resources), minimum))


def within_reach(minimum: Minimum, bounds: Mapping[str, int]) -> bool:
    """Whether an offer cut down to `bounds` could meet the minimum. An absent name is unbounded."""
    for alternative in minimum:
        for name, units in alternative:
            if bounds.get(name, units) < units:
                break
        else:
            return True
    return not minimum


def describe(minimum: Minimum) -> str:
    return " or ".join(
        ";".join(f"{name}:{format_amount(name, units)}" for name, units in alternative)
        for alternative in minimum
    )


def _met(amounts: Quantities, minimum: Minimum) -> bool:
    for alternative in minimum:
        for name, units in alternative:
            if amounts.get(name, 0) < units:
                break
        else:
            return True
    return False


def _counted(resources: Resources) -> Quantities:
    """Scalars whatever their reservation, and ranges and sets by their size, as in `ports:2`."""
    amounts = dict(resources.plain)
    for kind, amount in resources.others.items():
        if kind.type != "SCALAR":
            amount = 1000 * (amount.size() if isinstance(amount, Ranges) else len(amount))
        amounts[kind.name] = amounts.get(kind.name, 0) + amount
    return amounts
