"""Every family of cases with its table of sizes, and how patterns choose among them.

Nothing here imports a case, so listing is quick and each case loads only what it needs.
"""

import difflib
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from importlib import import_module
from itertools import product
from typing import NamedTuple

from apportion.bench.cases.meter import Figures, Meter
from apportion.proto.errors import Refusal, quote

Sizes = tuple[int, ...]

LARGEST_SIZE = 5_000_000
_MAY_BE_ZERO = ("Pods", "Suppressed", "Failing")
_SIZE = re.compile(r"([0-9]{1,12})([a-z]+)", re.IGNORECASE)


class Family(NamedTuple):
    name: str
    function: str
    """`module:name` in this package. It takes each size as an argument named after its dimension."""
    dimensions: tuple[str, ...]
    table: Sequence[Sizes]
    quick: Sequence[Sizes] = ()
    """What runs when no pattern is given."""
    optional: tuple[str, ...] = ()
    """Dimensions that a name may add at its end."""


class Case(NamedTuple):
    family: Family
    sizes: Sizes

    @property
    def dimensions(self) -> dict[str, int]:
        return dict(zip(self.family.dimensions + self.family.optional, self.sizes, strict=False))

    @property
    def name(self) -> str:
        return "/".join([self.family.name, *(f"{size}{what}" for what, size in self.dimensions.items())])

    def load(self) -> Callable[[Meter], Awaitable[Figures]]:
        module, _, name = self.family.function.partition(":")
        function = getattr(import_module(f"{__package__}.{module}"), name)
        return lambda meter: function(meter, **{what.lower(): n for what, n in self.dimensions.items()})


_CLUSTER = ("Agents", "Frameworks")
_MESOS_AGENTS = (1_000, 5_000, 10_000, 20_000, 30_000, 50_000)
_MESOS_TABLE = list(product(_MESOS_AGENTS, (1, 50, 100, 200, 500, 1_000, 3_000, 6_000)))
_SMALL, _MEDIUM = (1_000, 200), (10_000, 1_000)


def _mesos(name: str, function: str, quick: Sequence[Sizes] = (_SMALL,)) -> Family:
    return Family(name, function, _CLUSTER, _MESOS_TABLE, quick)


def _worst(name: str, function: str) -> Family:
    return Family(name, function, _CLUSTER, (_SMALL, _MEDIUM))


def _bystander(name: str, function: str) -> Family:
    return Family(f"Bystander{name}", f"bystander_{function}", ("Percent",), ((10,), (100,)))


def _placement(name: str, function: str, quick: Sequence[Sizes] = ()) -> Family:
    table = ((100, 1_000), (1_000, 1_000), (5_000, 1_000))
    return Family(name, f"placement:{function}", ("Nodes", "Pods"), table, quick, optional=("Pending",))


FAMILIES = (
    _mesos("ExtremeSuppressOffers", "suppress:extreme_suppress_offers", quick=(_SMALL, _MEDIUM)),
    _mesos("SuppressOffers", "suppress:suppress_offers"),
    _mesos("DeclineOffers", "filters:decline_offers"),
    _mesos("NestedRoles", "roles:nested_roles"),
    _worst("OneQuota", "suppress:one_quota"),
    _worst("Churn", "churn:churn"),
    Family("Production", "churn:production", _CLUSTER, (_SMALL, _MEDIUM), quick=(_SMALL,)),
    Family(
        "LargeAndSmallQuota",
        "quota:large_and_small_quota",
        _CLUSTER,
        table=((30, 30), (300, 300), (3_000, 3_000)),
        quick=((300, 300),),
    ),
    _mesos("Metrics", "reading:metrics"),
    Family(
        "ManySuppressed",
        "suppress:many_suppressed",
        ("Agents", "Active", "Suppressed"),
        table=[(10_000, 10, suppressed) for suppressed in (0, 1_000, 10_000, 100_000)],
    ),
    Family("MostlyFiltered", "filters:mostly_filtered", _CLUSTER, ((1_000, 200), (5_000, 200))),
    _worst("RolesAtLimit", "quota:roles_at_limit"),
    _worst("UnusedGuarantees", "quota:unused_guarantees"),
    _worst("DeepRoles", "roles:deep_roles"),
    _worst("RandomSorter", "roles:random_sorter"),
    _worst("MultiRole", "roles:multi_role"),
    _worst("ManyPortRanges", "awkward_agents:many_port_ranges"),
    _worst("Reserved", "awkward_agents:reserved"),
    _worst("Constrained", "awkward_agents:constrained"),
    _worst("GpuAgents", "awkward_agents:gpu_agents"),
    Family("ReadState", "reading:read_state", _CLUSTER, ((10_000, 100), (50_000, 100))),
    Family("Wire", "wire:wire", _CLUSTER, ((1_000, 10), (10_000, 100))),
    Family("Http", "http:http", _CLUSTER, ((1_000, 10), (10_000, 100))),
    Family("Worker", "worker:worker", ("Processes",), ((1_000,), (5_000,))),
    _placement("Scheduling", "scheduling", quick=((1_000, 1_000),)),
    _placement("SchedulingMixed", "mixed"),
    _placement("SchedulingAntiAffinity", "anti_affinity"),
    _placement("SchedulingSpread", "spread"),
    _placement("SchedulingVolumes", "volumes"),
    _placement("SchedulingTaintedPools", "tainted_pools"),
    _placement("SchedulingUnschedulable", "unschedulable"),
    Family("ShareSweep", "sharing:share_sweep", ("Nodes",), ((12,), (24,))),
    Family("Preemption", "sharing:preemption", ("Nodes", "Pods"), ((1_000, 200), (5_000, 1_000))),
    Family("WaitingGangs", "sharing:waiting_gangs", ("Nodes", "Gangs"), ((1_000, 1_000), (5_000, 1_000))),
    Family("PlaceDump", "dumps:place_dump", ("Nodes", "Pods"), ((500, 15_000), (5_000, 150_000))),
    Family("KubeBindings", "kube:bindings", ("Nodes", "Pods"), ((5_000, 3_000),)),
    Family("KubeStart", "kube:start", ("Nodes", "Pods"), ((5_000, 50_000),)),
    _bystander("Agents", "offers:many_agents"),
    _bystander("Cycles", "offers:long_cycles"),
    _bystander("Timeouts", "offers:timeouts"),
    _bystander("Tasks", "offers:many_tasks"),
    _bystander("Roles", "offers:many_roles"),
    _bystander("Fragments", "offers:fragments"),
    _bystander("Bodies", "bodies:large_bodies"),
    _bystander("Clock", "offers:manual_clock"),
    _bystander("Pods", "pods:many_pods"),
    _bystander("Gangs", "pods:large_gangs"),
    _bystander("PodsAndOffers", "pods:pods_and_offers"),
    _bystander("External", "pods:external_cluster"),
    Family("TryNodes", "try_nodes:try_nodes", ("Nodes", "Failing"), ((700, 0), (700, 310))),
)
_BY_NAME = {family.name.lower(): family for family in FAMILIES}


def all_cases() -> list[Case]:
    return [Case(family, sizes) for family in FAMILIES for sizes in family.table]


def quick_cases() -> list[Case]:
    return [Case(family, sizes) for family in FAMILIES for sizes in family.quick]


def select(patterns: Iterable[str]) -> list[Case]:
    """The cases that any pattern matches, each once."""
    return list({case.name: case for pattern in patterns for case in _match(pattern)}.values())


def _match(pattern: str) -> list[Case]:
    name, *parts = pattern.strip().rstrip("/").split("/")
    family = _find_family(name)
    dimensions = family.dimensions + family.optional
    full_form = "/".join([family.name, *(f"<N>{what}" for what in family.dimensions)])
    full_form += "".join(f"[/<N>{what}]" for what in family.optional)
    found = [_SIZE.fullmatch(part) for part in parts]
    if [size and size[2].title() for size in found] != list(dimensions[: len(parts)]):
        raise Refusal(f"no benchmark matches {quote(pattern)}: its names have the form {full_form}")
    sizes = tuple(int(size[1]) for size in found if size)
    for what, size in zip(dimensions, sizes, strict=False):
        least = 0 if what in _MAY_BE_ZERO else 1
        if not least <= size <= LARGEST_SIZE:
            raise Refusal(f"{quote(pattern)}: {what} must be from {least} to {LARGEST_SIZE:,}, not {size:,}")
    if len(sizes) >= len(family.dimensions):
        return [Case(family, sizes)]
    if cases := [Case(family, row) for row in family.table if row[: len(sizes)] == sizes]:
        return cases
    raise Refusal(f"no listed benchmark matches {quote(pattern)}: for other sizes, give all of {full_form}")


def _find_family(name: str) -> Family:
    # Kubernetes, like all Go projects, starts its benchmarks' names with this word.
    key = name.lower().removeprefix("benchmark")
    if key in _BY_NAME:
        return _BY_NAME[key]
    close = [known for known in _BY_NAME if key and known.startswith(key)]
    close = close or difflib.get_close_matches(key[:80], _BY_NAME)
    hint = f"did you mean {_BY_NAME[close[0]].name}?" if close else "`apportion bench --list` shows them all"
    raise Refusal(f"no benchmark matches {quote(name)}: {hint}", "unknown")
