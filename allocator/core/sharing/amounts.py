"""Arithmetic on amounts by name. An absent name is zero."""

from collections.abc import Iterable, Mapping

from apportion.proto.resources.amounts import Quantities

Amounts = Mapping[str, int]


def total(parts: Iterable[Amounts]) -> Quantities:
    sums: Quantities = {}
    for amounts in parts:
        for name, units in amounts.items():
            sums[name] = sums.get(name, 0) + units
    return sums


def multiplied(size: Amounts, count: int) -> Quantities:
    return {name: units * count for name, units in size.items()}


def less(amounts: Amounts, taken: Amounts) -> Quantities:
    """Nothing goes below zero."""
    return {name: left for name, units in amounts.items() if (left := units - taken.get(name, 0)) > 0}


def common(first: Amounts, second: Amounts) -> Quantities:
    """The smaller of the two, name by name."""
    return {name: least for name, units in first.items() if (least := min(units, second.get(name, 0))) > 0}


def copies(size: Amounts, room: Amounts, most: int) -> int:
    """How many of `size` fit in `room`, up to `most`."""
    for name, units in size.items():
        most = min(most, room.get(name, 0) // units)
    return max(most, 0)


def fits(size: Amounts, room: Amounts) -> bool:
    for name, units in size.items():
        if room.get(name, 0) < units:
            return False
    return True


def within(size: Amounts, bounds: Amounts) -> bool:
    """Here an absent name has no bound."""
    for name, units in size.items():
        if name in bounds and units > bounds[name]:
            return False
    return True
