"""One run for each policy and seed, and the figures that sum each up."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from apportion.allocator.daemon.settings import Settings
from apportion.allocator.placement import Policy
from apportion.allocator.plugins import load_policy
from apportion.bench.simulate.fill import draw_pods, filled_resource, play_fill
from apportion.bench.simulate.history import History, history_of
from apportion.bench.simulate.timed import play_timed
from apportion.bench.simulate.trace import TIME_DIGITS, Job, Node, Placed, capacity
from apportion.proto.errors import Refusal, quote

_SHORTEST_RUNTIME = 10.0
"""The bound of bounded slowdown, which keeps jobs of a second from deciding the mean."""


class Figures(NamedTuple):
    """Of some of a timed run's jobs. Waits and slowdowns are of those that were placed."""

    jobs: int
    never_placed: int
    waited: int
    wait_seconds: dict[str, float]
    mean_bounded_slowdown: float
    use: float
    """Their mean share, over the run, of the cluster's `Run.resource`."""


@dataclass(frozen=True)
class Run:
    policy: str
    nodes: Sequence[Node]
    jobs: Sequence[Job]
    placed: Sequence[Placed]
    reasons: dict[str, str]
    """By name, why each job that was never placed was not."""
    fill: float | None = None
    seed: int | None = None
    copies: dict[str, str] = field(default_factory=dict)
    """The original of each copy, by name."""

    @cached_property
    def history(self) -> History:
        return history_of(self.nodes, self.jobs, self.placed)

    @cached_property
    def resources(self) -> list[str]:
        """Those worth reporting: the cluster has them and jobs ask for them."""
        had = (name for name, amount in capacity(self.nodes).items() if amount)
        return [name for name in had if any(job.amount(name) for job in self.jobs)] or ["cpu"]

    @cached_property
    def resource(self) -> str:
        """The one by which use and sizes are told."""
        return self.resources[0]

    @cached_property
    def starts(self) -> dict[str, float]:
        return {each.job.name: each.start for each in self.placed}

    @cached_property
    def overall(self) -> Figures:
        return self._figures(self.jobs)

    def allocation(self, resource: str) -> float:
        """At the end."""
        return float(getattr(self.history, resource)[-1])

    def wait(self, job: Job) -> float | None:
        return self._waits.get(job.name)

    @cached_property
    def _waits(self) -> dict[str, float]:
        return {
            each.job.name: max(0.0, round(each.start - each.job.arrival, TIME_DIGITS)) for each in self.placed
        }

    def by_role(self) -> dict[str, Figures]:
        return self._figures_by(lambda job: (0, job.role))

    def by_size(self) -> dict[str, Figures]:
        """In GPUs or CPUs: up to 1, 2-4, 5-16 and so on."""

        def size(job: Job) -> tuple[int, str]:
            most = 1 if (milli := job.amount(self.resource)) else 0
            while most * 1000 < milli:
                most *= 4
            return most, f"{most // 4 + 1}-{most}" if most > 1 else str(most)

        return {} if self.resource == "memory" else self._figures_by(size)

    def _figures_by(self, group: Callable[[Job], tuple[int, str]]) -> dict[str, Figures]:
        groups: dict[tuple[int, str], list[Job]] = {}
        for job in self.jobs:
            groups.setdefault(group(job), []).append(job)
        return {name: self._figures(groups[order, name]) for order, name in sorted(groups)}

    def _figures(self, jobs: Sequence[Job]) -> Figures:
        started = [(job, wait) for job in jobs if (wait := self.wait(job)) is not None]
        waits = sorted(wait for _, wait in started) or [0.0]
        ranks = np.percentile(waits, (50, 90, 99), method="inverted_cdf").tolist()
        slowdowns = [
            max(1.0, (wait + runtime) / max(runtime, _SHORTEST_RUNTIME))
            for job, wait in started
            if (runtime := job.runtime) is not None
        ]
        return Figures(
            len(jobs),
            len(jobs) - len(started),
            sum(wait > 0 for wait in waits),
            {"mean": fmean(waits), **dict(zip(("p50", "p90", "p99"), ranks, strict=True)), "max": waits[-1]},
            fmean(slowdowns or [1.0]),
            sum(self._use(job) for job, _ in started) / (capacity(self.nodes)[self.resource] or 1),
        )

    def _use(self, job: Job) -> float:
        first, last, runtime = self.history.time.item(0), self.history.time.item(-1), job.runtime
        seconds = last - self.starts[job.name] if runtime is None else runtime
        return job.amount(self.resource) * (seconds / (last - first) if last > first else runtime is None)


def find_policies(names: Sequence[str]) -> list[Policy]:
    found: dict[str, Policy] = {}
    for name in dict.fromkeys(names):
        policy = load_policy(name)
        if found.setdefault(policy.name, policy) is not policy:
            raise Refusal(f"two of the policies are called {quote(policy.name)}")
    return list(found.values())


def choose_nodes(nodes: Sequence[Node], jobs: Sequence[Job], fill: bool) -> tuple[list[Node], dict[str, str]]:
    """The nodes that take part, and by name why each of the others is left out."""
    needs_gpus = fill and filled_resource(jobs) == "gpu" and any(node.gpus for node in nodes)
    left_out = {}
    for node in nodes:
        if node.spec.cordoned or any(taint.effect != "PreferNoSchedule" for taint in node.spec.taints):
            left_out[node.name] = "cordoned or tainted"
        elif needs_gpus and not node.gpus:
            left_out[node.name] = "without GPUs"
    if len(left_out) == len(nodes):
        raise Refusal(f"every node is {' or '.join(sorted(set(left_out.values())))}")
    return [node for node in nodes if node.name not in left_out], left_out


def timed_runs(
    nodes: Sequence[Node], jobs: Sequence[Job], policies: Sequence[Policy], settings: Settings
) -> Iterator[Run]:
    for policy in policies:
        yield Run(policy.name, nodes, jobs, *play_timed(nodes, jobs, replace(settings, policy=policy)))


def fill_runs(
    nodes: Sequence[Node], jobs: Sequence[Job], policies: Sequence[Policy], fill: float, seeds: range
) -> Iterator[Run]:
    for seed in seeds:
        drawn, copies = draw_pods(nodes, jobs, fill, seed)
        for policy in policies:
            yield Run(policy.name, nodes, drawn, *play_fill(nodes, drawn, policy), fill, seed, copies)


def by_policy(runs: Sequence[Run]) -> dict[str, list[Run]]:
    grouped: dict[str, list[Run]] = {}
    for run in runs:
        grouped.setdefault(run.policy, []).append(run)
    return grouped
