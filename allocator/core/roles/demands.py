"""What a framework will take in a role: its capabilities, its minimum and its constraints."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from apportion.allocator.core.roles.constraints import Constraints, Groups
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.resources import Ranges
from apportion.proto.resources.amounts import Quantities, format_amount
from apportion.proto.resources.footprint import Footprint
from apportion.proto.resources.resources import Resources

_Alternatives = tuple[tuple[tuple[str, int], ...], ...]


class Minimum:
    """The smallest offer worth making: alternatives, of which one must be met. With none, any will do."""

    def __init__(self, alternatives: _Alternatives) -> None:
        self.alternatives = [dict(alternative) for alternative in alternatives]
        self._floors = [Footprint(alternative, {}) for alternative in self.alternatives]

    def met_by(self, resources: Resources) -> bool:
        size = resources.footprint()
        for floor in self._floors:
            if size.covers(floor) and (floor.rest is None or _fits(floor.rest, _counted(resources), 0)):
                return True
        return not self._floors and bool(resources)

    def within_reach(self, bounds: Quantities) -> bool:
        """Whether an offer cut down to `bounds` could meet it. An absent name is unbounded."""
        for alternative in self.alternatives:
            if _fits(alternative, bounds, None):
                return True
        return not self.alternatives

    def __str__(self) -> str:
        return " or ".join([_spelt(alternative) for alternative in self.alternatives])


class Demands:
    """An equivalence class of claimants. Those who share one refuse the same unreserved offers."""

    def __init__(self, capabilities: frozenset[str], minimum: Minimum, own: bool, groups: Groups) -> None:
        self.takes_gpus = "GPU_RESOURCES" in capabilities
        self.takes_revocable = "REVOCABLE_RESOURCES" in capabilities
        self.takes_shared = "SHARED_RESOURCES" in capabilities
        self.minimum = minimum
        self.size = Resources(minimum.alternatives[0], {}) if own and minimum.alternatives else None
        """The first alternative of a minimum that the framework has set itself."""
        self.constraints = Constraints(groups) if groups else None


def minimum_of(alternatives: Iterable[Resources]) -> Minimum:
    amounts = tuple([tuple(sorted(_counted(alternative).items())) for alternative in alternatives])
    return _same_minimum(amounts if all(amounts) else ())


def demands_of(spec: FrameworkSpec, role: str, default: Minimum) -> Demands:
    own = spec.min_allocatable.get(role)
    groups = tuple([tuple(group) for group in spec.constraints.get(role, ())])
    capabilities = _RELEVANT.intersection(spec.capabilities)
    return _same_demands(capabilities, default if own is None else minimum_of(own), bool(own), groups)


_RELEVANT = frozenset(("GPU_RESOURCES", "REVOCABLE_RESOURCES", "SHARED_RESOURCES"))
# What is equal becomes one object, and so one class. A miss only splits a class in two.
_same_minimum = lru_cache(maxsize=4096)(Minimum)
_same_demands = lru_cache(maxsize=4096)(Demands)
PODS_DEMANDS = Demands(_RELEVANT, minimum_of(()), False, ())


def _fits(wanted: Quantities, amounts: Quantities, absent: int | None) -> bool:
    for name, units in wanted.items():
        amount = amounts.get(name, absent)
        if amount is not None and amount < units:
            return False
    return True


def _counted(resources: Resources) -> Quantities:
    """Scalars whatever their reservation, and ranges and sets by their size, as in `ports:2`."""
    amounts = dict(resources.plain)
    for kind, amount in resources.others.items():
        if kind.type != "SCALAR":
            amount = 1000 * (amount.size() if isinstance(amount, Ranges) else len(amount))
        amounts[kind.name] = amounts.get(kind.name, 0) + amount
    return amounts


def _spelt(amounts: Mapping[str, int]) -> str:
    return ";".join([f"{name}:{format_amount(name, units)}" for name, units in amounts.items()])
