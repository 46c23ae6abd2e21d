"""The metric families that Prometheus scrapes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, get_args

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from apportion.allocator.daemon.http.metrics.roles import role_series
from apportion.allocator.daemon.http.metrics.snapshot import ENDED, ONGOING
from apportion.allocator.daemon.logs import dropped_lines
from apportion.allocator.daemon.session import Session
from apportion.allocator.daemon.stats import ActorStats
from apportion.proto.messages.external import GetShadowReport
from apportion.proto.messages.pods import CountPods, PodState
from apportion.proto.messages.queries import GetSummary, Summary

_PROCESS = ProcessCollector(registry=None)


class _Families(NamedTuple):
    """What prometheus-client takes for a collector."""

    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def standby_scrape() -> bytes:
    return generate_latest(_Families(_process_families(leading=False)))


async def scrape(session: Session, stats: ActorStats) -> bytes:
    summary = await session.call(GetSummary())
    pods = dict.fromkeys(get_args(PodState), 0) | await session.call(CountPods())
    shadow = await session.call(GetShadowReport())
    families = [
        *_process_families(leading=True),
        *_daemon_families(stats),
        *_offer_families(summary),
        *_cluster_families(summary),
        *_sharing_families(summary),
        _gauges("pods", "The pods that the daemon remembers, by state.", "state", pods),
        _counter("shadow_compared", "Another scheduler's choices that were judged.", shadow.compared),
        _counter("shadow_differed", "Those with which Apportion disagreed.", shadow.differed),
    ]
    return generate_latest(_Families(families)) + await role_series(session)


def _process_families(leading: bool) -> Iterator[Metric]:
    yield _gauge("leader", "1 on the daemon that leads, 0 on a standby.", leading)
    yield from _PROCESS.collect()


def _daemon_families(stats: ActorStats) -> Iterator[Metric]:
    for timings in (stats.cycle_seconds, stats.cycle_wait_seconds, stats.commit_seconds):
        [family] = timings.histogram.collect()
        family.samples = [sample for sample in family.samples if not sample.name.endswith("_created")]
        yield family
    yield _gauges("queue_depth", "What waits in the daemon's queues.", "queue", stats.queue_depths())
    yield _gauge("connections", "Open connections on both ports.", stats.connections)
    yield _counter("log_lines_dropped", "Lines of the log that could not be written.", dropped_lines())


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
        "unreachable": gauges["agents_unreachable"],
    }
    yield _gauges("agents", "Agents by state.", "state", agents)
    yield _counter("agents_removed", "Agents removed for any reason.", summary.counters["agents_removed"])
    connected = gauges["frameworks_connected"]
    frameworks = {"connected": connected, "disconnected": gauges["frameworks"] - connected}
    yield _gauges("frameworks", "Frameworks by state.", "state", frameworks)

    ongoing = {state: summary.tasks.get(state, 0) for state in ONGOING}
    yield _gauges("tasks", "Tasks that have not ended, by state.", "state", ongoing)
    ended = CounterMetricFamily("apportion_tasks_ended", "Tasks that ended, by state.", labels=["state"])
    for state in ENDED:
        ended.add_metric([state], summary.tasks.get(state, 0))
    yield ended

    zeros = dict.fromkeys(summary.total, 0.0)
    yield _gauges("resources_capacity", "What the agents have.", "resource", summary.total)
    yield _gauges("resources_used", "What tasks run on.", "resource", zeros | summary.used)
    yield _gauges("resources_offered", "What is on offer.", "resource", zeros | summary.offered)


def _sharing_families(summary: Summary) -> Iterator[Metric]:
    for name, meaning in (
        ("nominations", "Times that room was kept for work that waited."),
        ("backfills", "Pods that borrowed such room."),
        ("evictions", "Pods that were evicted to make room."),
    ):
        yield _counter(name, meaning, summary.counters[name])
    yield _gauge("nominations_standing", "Nominations now in force.", summary.gauges["nominations"])


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"apportion_{name}", meaning, value)


def _counter(name: str, meaning: str, value: float) -> Metric:
    return CounterMetricFamily(f"apportion_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"apportion_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
