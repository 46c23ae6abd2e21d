"""One run for each policy and seed, and the figures that sum each up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from apportion.allocator.daemon.plugins import load_policy
from apportion.allocator.placement import Policy
from apportion.bench.percentiles import percentile
from apportion.bench.simulate.cluster import Placed
from apportion.bench.simulate.fill import draw_pods, play_fill
from apportion.bench.simulate.history import History, history_of
from apportion.bench.simulate.timed import play_timed
from apportion.bench.simulate.trace import TIME_DIGITS, TraceNode, TracePod
from apportion.proto.errors import Refusal, quote


@dataclass(frozen=True)
class Run:
    policy: str
    pods: Sequence[TracePod]
    placed: Sequence[Placed]
    history: History
    fill: float | None = None
    seed: int | None = None
    copies: dict[str, str] = field(default_factory=dict)
    """The original of each copy, by name."""

    @property
    def gpu_allocation(self) -> float:
        return float(self.history.gpu[-1])

    def waits(self) -> list[float]:
        """Of the pods that were placed, in rising order."""
        return sorted(round(each.start - each.pod.arrival, TIME_DIGITS) for each in self.placed)

    def wait_seconds(self) -> dict[str, float]:
        waits = self.waits() or [0.0]
        ranks = {f"p{rank}": percentile(waits, rank) for rank in (50, 90, 99)}
        return {"mean": fmean(waits), **ranks, "max": waits[-1]}

    def unplaced(self) -> list[TracePod]:
        placed = {each.pod.name for each in self.placed}
        return [pod for pod in self.pods if pod.name not in placed]


def find_policies(names: Sequence[str]) -> list[Policy]:
    found: dict[str, Policy] = {}
    for name in dict.fromkeys(names):
        policy = load_policy(name)
        if found.setdefault(policy.name, policy) is not policy:
            raise Refusal(f"two of the policies are called {quote(policy.name)}")
    return list(found.values())


def timed_runs(
    nodes: Sequence[TraceNode], pods: Sequence[TracePod], policies: Sequence[Policy]
) -> Iterator[Run]:
    for policy in policies:
        placed = play_timed(nodes, pods, policy)
        yield Run(policy.name, pods, placed, history_of(nodes, pods, placed))


def fill_runs(
    nodes: Sequence[TraceNode],
    pods: Sequence[TracePod],
    policies: Sequence[Policy],
    fill: float,
    seeds: range,
) -> Iterator[Run]:
    nodes = [node for node in nodes if node.gpus]
    for seed in seeds:
        drawn, copies = draw_pods(nodes, pods, fill, seed)
        for policy in policies:
            placed = play_fill(nodes, drawn, policy)
            yield Run(policy.name, drawn, placed, history_of(nodes, drawn, placed), fill, seed, copies)


def by_policy(runs: Sequence[Run]) -> dict[str, list[Run]]:
    grouped: dict[str, list[Run]] = {}
    for run in runs:
        grouped.setdefault(run.policy, []).append(run)
    return grouped
