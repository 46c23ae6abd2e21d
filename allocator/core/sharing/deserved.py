"""Deserved shares: the role tree filled like water, by weight and dominant share.

Each role has a curve, which gives what it holds as the level rises. A parent's is the sum of its children's,
so one sweep finds the level at which a resource runs out. Those who need that resource stop there, and the
rest are filled again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from apportion.allocator.core import Allocator
from apportion.allocator.core.sharing.protocols import Claimant

Portion = Mapping[str, float]

_NEARLY = 1 - 1e-9
_LEAST_RISE = 1e-7
"""Of a share along a curve, which may grow for a while in a resource that is not its dominant one."""


class _Point(NamedTuple):
    share: float
    level: float
    """The share ÷ weight to which its children are filled. For a claimant, from 0 to 1 of what it lacks."""
    held: Portion


class _Vessel:
    """A role or a claimant."""

    __slots__ = ("children", "curve", "demand", "held", "rising", "weight")

    def __init__(self, weight: float = 1.0, demand: Portion | None = None) -> None:
        self.weight = weight
        self.children: dict[str, _Vessel] = {}
        self.demand: Portion = demand or {}
        self.held: Portion = {}
        self.rising = False
        self.curve: list[_Point] = []

    def claimants(self) -> Iterator["_Vessel"]:
        if self.demand:
            yield self
        for child in self.children.values():
            yield from child.claimants()


def fill(allocator: Allocator, demands: Mapping[Claimant, Portion], pool: Portion) -> dict[Claimant, Portion]:
    """What each claimant deserves of the pool."""
    quotas = allocator.guarantees_and_limits()
    if len(demands) == 1 and not quotas:  # There is nobody to share with.
        ((claimant, demand),) = demands.items()
        part = min([1, *(pool.get(name, 0) / units for name, units in demand.items())])
        return {claimant: {name: units * part for name, units in demand.items()}}
    root, claimants = _Vessel(), {}
    roles = {"": root}
    for claimant, demand in demands.items():
        # As in the sorter, a role's own claimants stand together beside its subroles, with a weight of 1.
        own = _vessel_of(claimant.role, roles, allocator).children.setdefault(".", _Vessel())
        claimants[claimant] = own.children[claimant.name] = _Vessel(demand=demand)
    pool = {name: pool.get(name, 0) for demand in demands.values() for name in demand}
    for role in sorted(quotas.keys() & roles.keys(), reverse=True):  # Children come before their parents.
        _apply_quota(roles[role], *quotas[role], pool, allocator.share_of)
    _fill(root, pool, allocator.share_of)
    return {claimant: vessel.held for claimant, vessel in claimants.items()}


def _vessel_of(role: str, roles: dict[str, _Vessel], allocator: Allocator) -> _Vessel:
    if role not in roles:
        parent = _vessel_of(role.rpartition("/")[0], roles, allocator)
        roles[role] = parent.children[role] = _Vessel(allocator.weight(role))
    return roles[role]


def _apply_quota(
    role: _Vessel, guarantees: Portion, limits: Portion, pool: Portion, share_of: Callable[[Portion], float]
) -> None:
    """A limit cuts the demands beneath it. A guarantee is filled before anything else."""

    def within(quota: Portion) -> Portion:
        return {name: min(units, quota.get(name, units)) for name, units in pool.items()}

    if limits:
        floors = [(each, each.held) for each in role.claimants()]
        _fill(role, within(limits), share_of)
        for each, floor in floors:
            each.demand, each.held = {name: units for name, units in each.held.items() if units}, floor
    if guarantees:
        _fill(role, within(guarantees), share_of, wanting=guarantees)


def _fill(
    top: _Vessel, bound: Portion, share_of: Callable[[Portion], float], wanting: Portion | None = None
) -> None:
    """Raise the claimants under `top` as far as `bound` allows, or only those `wanting` certain names."""
    claimants = list(top.claimants())
    for each in claimants:
        each.rising = wanting is None or not wanting.keys().isdisjoint(each.demand)
    for _ in bound:
        _trace(top, share_of)
        level, spent = _highest_level(top.curve, bound)
        _raise_to(top, level)
        for each in claimants:
            each.rising = each.rising and spent.isdisjoint(each.demand)
        if not spent or not any(each.rising for each in claimants):
            return


def _trace(vessel: _Vessel, share_of: Callable[[Portion], float]) -> None:
    """Work out the curves of a subtree."""
    for child in vessel.children.values():
        _trace(child, share_of)
    if len(vessel.children) == 1:
        vessel.curve = [_Point(share, share / child.weight, held) for share, _, held in child.curve]
        return
    if vessel.children:
        points = _sum_of_children(vessel)
    else:
        points = [(0.0, vessel.held), (1.0, vessel.demand)] if vessel.rising else [(0.0, vessel.held)]
    vessel.curve, share = [], -1.0
    for level, held in points:
        share = max(share_of(held) if held else 0.0, share + _LEAST_RISE)
        vessel.curve.append(_Point(share, level, held))


def _sum_of_children(role: _Vessel) -> list[tuple[float, Portion]]:
    held: dict[str, float] = defaultdict(float)
    bends: dict[float, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for child in role.children.values():
        for name, units in child.curve[0].held.items():
            held[name] += units
        for low, high in pairwise(child.curve):
            start, end = low.share / child.weight, high.share / child.weight
            for name, units in high.held.items():
                slope = (units - low.held.get(name, 0)) / (end - start)
                bends[start][name] += slope
                bends[end][name] -= slope
    points: list[tuple[float, Portion]] = []
    slopes: dict[str, float] = defaultdict(float)
    for level in sorted(bends):
        for name, slope in slopes.items():
            held[name] += slope * (level - points[-1][0])
        points.append((level, dict(held)))
        for name, change in bends[level].items():
            # What rounding leaves of slopes that cancel would add up over a long level stretch.
            slopes[name] = 0.0 if -change >= slopes[name] * _NEARLY else slopes[name] + change
    return points or [(0.0, held)]


def _highest_level(curve: list[_Point], bound: Portion) -> tuple[float, set[str]]:
    """With the names that run out there."""
    for low, high in pairwise(curve):
        parts = {
            name: max(0.0, bound[name] - before) / (units - before)
            for name, units in high.held.items()
            if units * _NEARLY > max(bound[name], before := low.held.get(name, 0))
        }
        if parts:
            least = min(parts.values())
            return low.level + least * (high.level - low.level), {n for n in parts if parts[n] == least}
    return curve[-1].level, set()


def _raise_to(vessel: _Vessel, level: float) -> None:
    for child in vessel.children.values():
        _raise_to(child, _level_at(child.curve, level * child.weight))
    if vessel.rising:
        held = vessel.held
        vessel.held = {
            name: held.get(name, 0) + level * (units - held.get(name, 0))
            for name, units in vessel.demand.items()
        }


def _level_at(curve: list[_Point], share: float) -> float:
    for low, high in pairwise(curve):
        if share < high.share:
            return low.level + max(0.0, share - low.share) / (high.share - low.share) * (
                high.level - low.level
            )
    return curve[-1].level
