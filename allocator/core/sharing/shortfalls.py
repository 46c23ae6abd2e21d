"""What quota lacks for some work."""

from typing import NamedTuple

from apportion.allocator.core.sharing.amounts import Amounts
from apportion.proto.names import is_within


class Shortfall(NamedTuple):
    """By how much a role's limit, or else others' guarantees, leave too little of a resource."""

    holder: str
    name: str
    units: int


def eased(before: list[Shortfall], after: list[Shortfall]) -> bool:
    lacking = {each[:2]: each.units for each in after}
    return any(lacking.get(each[:2], 0) < each.units for each in before)


def relieves(shortfalls: list[Shortfall], role: str, amounts: Amounts) -> bool:
    """Whether it would help if the role gave these up."""
    return any(
        each.name in amounts and (not each.holder or is_within(role, each.holder)) for each in shortfalls
    )
