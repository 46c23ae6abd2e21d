"""The metric families that Prometheus scrapes."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import get_args

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from apportion.allocator.daemon.http.metrics.snapshot import ENDED
from apportion.allocator.daemon.session import Session
from apportion.allocator.daemon.stats import ActorStats, Timings
from apportion.proto.messages.pods import CountPods, PodState
from apportion.proto.messages.queries import Amounts, GetRoles, GetSummary, RoleView, Summary
from apportion.proto.messages.tasks import UNDERWAY

_PROCESS = ProcessCollector(registry=None)


class Scrape:
    """Holds only copies, so another thread may collect it. One that has read nothing is a standby's."""

    def __init__(self) -> None:
        self._families: list[Metric] = []
        self._roles: list[RoleView] = []

    async def read(self, session: Session, stats: ActorStats) -> None:
        summary = await session.call(GetSummary())
        self._families = [*_daemon_families(stats), *_offer_families(summary), *_cluster_families(summary)]
        pods = dict.fromkeys(get_args(PodState), 0) | await session.call(CountPods())
        self._families.append(_gauges("pods", "The pods that the daemon remembers, by state.", "state", pods))
        self._roles = await session.call(GetRoles())

    def collect(self) -> Iterator[Metric]:
        yield _gauge("leader", "1 on the daemon that leads, 0 on a standby.", bool(self._families))
        if self._families:
            yield from self._families
            yield from _role_families(self._roles)
        yield from _PROCESS.collect()


def _daemon_families(stats: ActorStats) -> Iterator[Metric]:
    yield _histogram("cycle_seconds", "How long allocation cycles took.", stats.cycle_seconds)
    yield _histogram("cycle_wait_seconds", "How long due cycles waited to begin.", stats.cycle_wait_seconds)
    yield _histogram("commit_seconds", "How long writes to the store took.", stats.commit_seconds)
    yield _gauges("queue_depth", "What waits in the daemon's queues.", "queue", stats.queue_depths())
    yield _gauge("connections", "Open connections on both ports.", stats.connections)


def _offer_families(summary: Summary) -> Iterator[Metric]:
    counters = summary.counters
    yield _counter("offers_made", "Offers made.", counters["offers"])
    for outcome in ("accepted", "declined", "rescinded"):
        yield _counter(f"offers_{outcome}", f"Offers {outcome}.", counters[outcome])
    yield _gauge("offers_outstanding", "Offers that await an answer.", summary.gauges["offers"])
    yield _gauge("filters", "Declines that still keep resources from a framework.", summary.gauges["filters"])
    yield _gauge("holding_back", "1 while offers wait for agents after a restart.", summary.holding_back)


def _cluster_families(summary: Summary) -> Iterator[Metric]:
    gauges = summary.gauges
    agents = {
        "active": gauges["agents_active"],
        "deactivated": gauges["agents_connected"] - gauges["agents_active"],
        "disconnected": gauges["agents"] - gauges["agents_connected"],
    }
    yield _gauges("agents", "Agents by state.", "state", agents)
    yield _counter("agents_removed", "Agents removed for any reason.", summary.counters["agents_removed"])
    connected = gauges["frameworks_connected"]
    frameworks = {"connected": connected, "disconnected": gauges["frameworks"] - connected}
    yield _gauges("frameworks", "Frameworks by state.", "state", frameworks)

    underway = {state: summary.tasks.get(state, 0) for state in sorted(UNDERWAY)}
    yield _gauges("tasks", "Tasks underway, by state.", "state", underway)
    ended = CounterMetricFamily("apportion_tasks_ended", "Tasks that ended, by state.", labels=["state"])
    for state in ENDED:
        ended.add_metric([state], summary.tasks.get(state, 0))
    yield ended

    zeros = dict.fromkeys(summary.total, 0.0)
    yield _gauges("resources_capacity", "What the agents have.", "resource", summary.total)
    yield _gauges("resources_used", "What tasks run on.", "resource", zeros | summary.used)
    yield _gauges("resources_offered", "What is on offer.", "resource", zeros | summary.offered)


def _role_families(roles: list[RoleView]) -> Iterator[Metric]:
    for name, meaning in (
        ("share", "The role's dominant share, before weighting."),
        ("fair_share", "The share that the weights alone would give the role."),
        ("weight", "The role's weight."),
        ("filters", "The filters of the role's frameworks."),
    ):
        yield _gauges(f"role_{name}", meaning, "role", {role.role: getattr(role, name) for role in roles})
    by_resource: tuple[tuple[str, str, Callable[[RoleView], Amounts]], ...] = (
        ("used", "What the role's tasks run on.", lambda role: role.used),
        ("offered", "What is on offer to the role.", lambda role: role.offered),
        ("reserved", "What is reserved for the role.", lambda role: role.reserved),
        ("quota_consumed", "What counts against the role's quota.", _consumed),
        ("quota_guarantee", "What the role is guaranteed.", lambda role: role.guarantees),
        ("quota_limit", "The most that the role may consume.", lambda role: role.limits),
    )
    for name, meaning, amounts in by_resource:
        family = GaugeMetricFamily(f"apportion_role_{name}", meaning, labels=["role", "resource"])
        for role in roles:
            for resource, amount in amounts(role).items():
                family.add_metric([role.role, resource], amount)
        yield family


def _consumed(role: RoleView) -> dict[str, float]:
    """With a zero for each unused part of the quota, so that dividing by the quota gives a series."""
    return dict.fromkeys(role.guarantees | role.limits, 0.0) | role.consumed


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"apportion_{name}", meaning, value)


def _counter(name: str, meaning: str, value: float) -> Metric:
    return CounterMetricFamily(f"apportion_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"apportion_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _histogram(name: str, meaning: str, timings: Timings) -> Metric:
    bounds = [*map(str, timings.bounds), "+Inf"]
    buckets = list(zip(bounds, accumulate(timings.buckets), strict=True))
    return HistogramMetricFamily(f"apportion_{name}", meaning, buckets, timings.sum)
