"""Playing a trace through the master, on a clock that jumps from one event to the next."""

import heapq
from collections import deque
from collections.abc import Sequence
from dataclasses import replace as replace_settings
from itertools import groupby
from typing import cast

from msgspec.structs import replace

from apportion.allocator.daemon.collector import collecting_rarely
from apportion.allocator.daemon.placing import Placing
from apportion.allocator.daemon.settings import Settings
from apportion.allocator.master.access import Peer
from apportion.allocator.master.master import Master
from apportion.allocator.master.stored import RoleConfig
from apportion.bench.simulate.trace import TIME_DIGITS, Job, Node, Outcome, Placed, pod_for
from apportion.proto import limits
from apportion.proto.messages.agents import PODS, RegisterAgents, Registration, ReportTasks, TaskReport
from apportion.proto.messages.pods import (
    Pod,
    PodExplanation,
    PodUpdate,
    PodUpdates,
    SubmitPods,
    WatchPods,
    WhyPod,
)

_TICK = limits.SECONDS * 10**9
"""The first periodic cycle. Those serve only frameworks, and a year of one a second would take hours."""
_MOST_IDLE_STEPS = 500


def play_timed(nodes: Sequence[Node], jobs: Sequence[Job], settings: Settings) -> Outcome:
    """At each instant jobs end, then those that wait are tried, then those that arrive."""
    origin = min(job.arrival for job in jobs)
    cluster = _Cluster(nodes, settings, origin)
    arrivals = deque((_nanos(time - origin), list(its)) for time, its in _submissions(jobs))
    with collecting_rarely():
        while (now := cluster.next_event(arrivals[0][0] if arrivals else None)) is not None:
            cluster.advance(now)
            if arrivals and arrivals[0][0] == now:
                cluster.submit(arrivals.popleft()[1])
    return Outcome(cluster.placed, cluster.reasons())


def _submissions(jobs: Sequence[Job]) -> "groupby[float, Job]":
    """Jobs by the time at which they are submitted. A gang goes in whole, when its last member arrives."""
    complete = {job.gang: job.arrival for job in sorted(jobs, key=lambda job: job.arrival) if job.gang}

    def submitted(job: Job) -> float:
        return complete.get(job.gang, job.arrival)

    return groupby(sorted(jobs, key=submitted), submitted)


class _Cluster:
    """A master, with the trace's nodes as its agents. It hears of a job's true length only when that ends."""

    def __init__(self, nodes: Sequence[Node], settings: Settings, origin: float) -> None:
        settings = replace_settings(settings, allocation_interval=limits.SECONDS)
        roles = RoleConfig(settings.weights, list(settings.quotas))
        self._master = Master(settings.rules(), settings.timeouts(), Placing(settings).options, config=roles)
        self._peer = Peer("simulate")
        self._origin = origin
        self._now = self._serial = self._idle_steps = 0
        self._gangs: dict[str, str] = {}
        self._waiting: dict[str, Job] = {}
        """By pod id."""
        self._endings: list[tuple[int, str, str]] = []
        """A heap of times, pod ids and nodes."""
        self.placed: list[Placed] = []
        self._master.apply(self._peer, RegisterAgents([Registration(node.spec) for node in nodes]))
        self._master.apply(self._peer, WatchPods())

    def next_event(self, arrival: int | None) -> int | None:
        times = [
            time for time in (arrival, self._endings[0][0] if self._endings else None) if time is not None
        ]
        self._idle_steps = 0 if times else self._idle_steps + 1
        deadline = self._master.next_deadline() if self._waiting else None
        # With nothing left to arrive or end, a nomination may still lapse and let a job in.
        if deadline is not None and (times or (self._idle_steps < _MOST_IDLE_STEPS and deadline < _TICK)):
            times.append(max(deadline, self._now))
        return min(times, default=None)

    def advance(self, now: int) -> None:
        self._now = now
        self._master.set_time(now)
        reports = []
        while self._endings and self._endings[0][0] <= now:
            _, pod_id, node = heapq.heappop(self._endings)
            reports.append(TaskReport(node, PODS, pod_id, "finished"))
        if reports:
            self._master.apply(self._peer, ReportTasks(reports))
        self._settle()

    def submit(self, jobs: list[Job]) -> None:
        by_role: dict[str, list[Pod]] = {}
        for job in jobs:
            pod = self._pod(job)
            self._waiting |= dict.fromkeys(pod.ids(), job)
            by_role.setdefault(job.role, []).append(pod)
        for role, pods in by_role.items():
            self._master.apply(self._peer, SubmitPods(pods, role))
        self._settle()

    def reasons(self) -> dict[str, str]:
        """Why each job that still waits does so. Jobs that are alike share one answer."""
        answers: dict[object, str] = {}
        reasons = {}
        for pod_id, job in self._waiting.items():
            if (alike := (job.request, job.role, job.replicas, job.gang)) not in answers:
                answers[alike] = cast(PodExplanation, self._master.apply(self._peer, WhyPod(pod_id))).message
            reasons[job.name] = answers[alike]
        return reasons

    def _pod(self, job: Job) -> Pod:
        """Named by a number, since a trace's names need not be valid for pods."""
        self._serial += 1
        name = str(self._serial)
        gang = self._gangs.setdefault(job.gang, name) if job.gang else name if job.replicas > 1 else ""
        return replace(
            pod_for(job.request),
            name=name,
            priority=job.priority,
            gang=gang,
            replicas=job.replicas if job.replicas > 1 else None,
            max_runtime=job.limit if job.limit and job.limit <= limits.SECONDS else None,
        )

    def _settle(self) -> None:
        while self._master.work() or self._master.allocate():
            pass
        for event in self._master.take_effects().events.get(self._peer, ()):
            if isinstance(event, PodUpdates):
                for update in event.updates:
                    if update.state == "bound":
                        self._start(update)

    def _start(self, update: PodUpdate) -> None:
        assert update.node is not None
        job, self._idle_steps = self._waiting.pop(update.id), 0
        start = round(self._origin + self._now / 1e9, TIME_DIGITS)
        self.placed.append(Placed(job, update.node, update.gpus, start))
        if job.runtime is not None:
            heapq.heappush(self._endings, (self._now + _nanos(job.runtime), update.id, update.node))


def _nanos(seconds: float) -> int:
    """In whole microseconds, as the trace's times are, so that sums of them meet exactly."""
    return round(seconds * 1e6) * 1000
