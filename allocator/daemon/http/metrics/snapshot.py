"""The metrics that Mesos' monitors look for, under Mesos' names."""

import time
from collections.abc import Iterator
from typing import get_args

import trio

from apportion.allocator.daemon.http.documents import PAGE_ITEMS
from apportion.allocator.daemon.session import Session
from apportion.allocator.daemon.stats import ActorStats, Timings
from apportion.allocator.master.slices import chunks
from apportion.proto.messages.queries import GetRoles, GetSummary, RoleView, Summary
from apportion.proto.messages.tasks import UNDERWAY, TaskState

ONGOING = (*sorted(UNDERWAY), "unreachable")
ENDED = sorted(set(get_args(TaskState)) - {*ONGOING, "unknown"})
_PERCENTILES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99, "p999": 0.999, "p9999": 0.9999}
_MESOS_RESOURCES = ("cpus", "mem", "disk", "gpus")

_Named = Iterator[tuple[str, float]]


def standby_snapshot(stats: ActorStats) -> dict[str, float]:
    return {"master/elected": 0.0, "master/uptime_secs": time.time() - stats.started_at}


async def mesos_snapshot(session: Session, stats: ActorStats) -> dict[str, float]:
    summary = await session.call(GetSummary())
    snapshot = {
        name: float(value) for name, value in (*_daemon(stats), *_master(summary), *_resources(summary))
    }
    for page in chunks(await session.call(GetRoles(shares=False)), PAGE_ITEMS):
        snapshot.update((name, float(value)) for role in page for name, value in _role(role))
        await trio.lowlevel.checkpoint()
    return snapshot


def _daemon(stats: ActorStats) -> _Named:
    yield "master/elected", 1
    yield "master/uptime_secs", time.time() - stats.started_at
    waiting = stats.queue_depths()["inbox"]
    yield "master/event_queue_messages", waiting
    yield "allocator/mesos/event_queue_dispatches", waiting
    yield "allocator/mesos/allocation_runs", stats.cycle_seconds.count
    yield from _timer("allocator/mesos/allocation_run_ms", stats.cycle_seconds)
    yield from _timer("allocator/mesos/allocation_run_latency_ms", stats.cycle_wait_seconds)
    yield from _timer("registrar/state_store_ms", stats.commit_seconds)


def _timer(name: str, timings: Timings) -> _Named:
    if not timings.recent:
        return
    ordered = sorted(1000 * seconds for seconds in timings.recent)
    yield name, 1000 * timings.recent[-1]
    yield f"{name}/count", len(ordered)
    yield f"{name}/min", ordered[0]
    yield f"{name}/max", ordered[-1]
    for label, fraction in _PERCENTILES.items():
        yield f"{name}/{label}", ordered[int(fraction * len(ordered))]


def _master(summary: Summary) -> _Named:
    gauges = summary.gauges
    for kind, known, connected, active in (
        ("slaves", gauges["agents"], gauges["agents_connected"], gauges["agents_active"]),
        ("frameworks", gauges["frameworks"], gauges["frameworks_connected"], gauges["frameworks_connected"]),
    ):
        yield f"master/{kind}_connected", connected
        yield f"master/{kind}_disconnected", known - connected
        yield f"master/{kind}_active", active
        yield f"master/{kind}_inactive", known - active
    yield "master/slaves_unreachable", gauges["agents_unreachable"]
    yield "master/slave_removals", summary.counters["agents_removed"]
    yield "master/outstanding_offers", gauges["offers"]
    for state in (*ONGOING, *ENDED):
        yield f"master/tasks_{state}", summary.tasks.get(state, 0)


def _resources(summary: Summary) -> _Named:
    for name in dict.fromkeys((*_MESOS_RESOURCES, *summary.total)):
        total, used = summary.total.get(name, 0), summary.used.get(name, 0)
        yield f"allocator/mesos/resources/{name}/total", total
        yield f"allocator/mesos/resources/{name}/offered_or_allocated", _held(summary, name)
        if name in _MESOS_RESOURCES:  # Any other could take the name of one of the master's own metrics.
            yield f"master/{name}_total", total
            yield f"master/{name}_used", used
            yield f"master/{name}_percent", used / total if total else 0


def _role(role: RoleView) -> _Named:
    yield f"allocator/mesos/roles/{role.role}/shares/dominant", role.share / role.weight
    yield f"allocator/mesos/offer_filters/roles/{role.role}/active", role.filters
    if not (role.guarantees or role.limits or role.consumed):
        return
    held = {name: _held(role, name) for name in role.guarantees | role.limits}
    for suffix, amounts in (
        ("guarantee", role.guarantees),
        ("limit", role.limits),
        ("consumed", role.consumed),
        ("offered_or_allocated", held),
    ):
        for name, amount in amounts.items():
            yield f"allocator/mesos/quota/roles/{role.role}/resources/{name}/{suffix}", amount


def _held(view: Summary | RoleView, name: str) -> float:
    return round(view.used.get(name, 0) + view.offered.get(name, 0), 3)
