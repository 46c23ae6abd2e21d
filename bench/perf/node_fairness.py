"""How evenly the nodes fill."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from msgspec.structs import replace
from numpy.typing import NDArray

from apportion.bench import charts
from apportion.bench.cases.meter import format_seconds
from apportion.bench.perf.lab import Lab, ReadyNode
from apportion.bench.perf.output import Output
from apportion.bench.perf.schema import MOST_PODS, NodeFairnessCase, RequestConfig
from apportion.bench.perf.spelling import resource_name
from apportion.bench.perf.suite import Deployment
from apportion.bench.perf.trials import Trial, run_trials
from apportion.bench.tables import Table
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.quantities import OUR_NAMES
from apportion.proto.kube.writing import write_pod
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import grain

_BUCKETS = [f"{low}-{low + 10}%" for low in range(0, 100, 10)]
_SAMPLES = 201
_SAMPLES_PER_ROW = 20
_SPREAD = {"min": 0, "p10": 10, "median": 50, "p90": 90, "max": 100}


class _Timeline:
    """The nodes' allocated ÷ capacity, at even steps through a trial."""

    def __init__(self, trial: Trial, nodes: list[ReadyNode], name: str) -> None:
        self.label = trial.scheduler.label
        self.times = np.linspace(0, trial.seconds, _SAMPLES)
        capacity = np.array([node.total.quantities()[name] for node in nodes], dtype=float)
        used = np.array([node.used.quantities().get(name, 0) for node in nodes], dtype=float)
        places = {node.name: place for place, node in enumerate(nodes)}
        arrivals: list[list[tuple[int, int]]] = [[] for _ in self.times]
        for record in trial.records:
            if record.bound and record.node in places:
                sample = min(int(np.searchsorted(self.times, record.bound - trial.began)), _SAMPLES - 1)
                arrivals[sample].append((places[record.node], record.deployment.resources.plain[name]))
        buckets, spreads = [], []
        for arrived in arrivals:
            for place, units in arrived:
                used[place] += units
            buckets.append(np.bincount(np.minimum(10 * used // capacity, 9).astype(int), minlength=10))
            spreads.append(np.percentile(used / capacity, list(_SPREAD.values())))
        self.buckets: NDArray[np.int64] = np.array(buckets)
        self.spreads: NDArray[np.float64] = np.array(spreads)
        self.final = used / capacity


async def run_case(lab: Lab, out: Output, case: NodeFairnessCase) -> None:
    given = resource_name(case.resource_name)
    name = OUR_NAMES.get(given, given)
    nodes = [node for node in await lab.ready_nodes() if name in node.total.plain]
    if not nodes:
        raise Refusal(f"no ready node has any {quote(given)}")
    pods = case.num_pods_per_node * len(nodes)
    size = _pod_size(case, nodes, name, pods)
    out.say(
        f"{pods:,} pods of {size} each are to fill {case.allocate_percentage:g}% of {len(nodes):,} nodes."
    )
    waves = [_wave(lab, size, len(nodes))] * case.num_pods_per_node
    scenario = lab.suite.scenarios.node_fairness
    trials = await run_trials(lab, out, scenario, scenario.scheduler_names, waves)

    timelines = [_Timeline(trial, nodes, name) for trial in trials]
    _tabulate(out, timelines, nodes, given)
    about = case.description or f"{pods:,} pods to fill {case.allocate_percentage:g}% of the {given}"
    ranges = (
        f"{each.final.min():.0%} to {each.final.max():.0%} under {each.label}"
        for each in sorted(timelines, key=lambda each: each.final.std())
    )
    out.finding(f"Node fairness: {about}. From the most even, the nodes ended at {'; '.join(ranges)}.")
    with (
        out.chart() as path,
        charts.panels(
            path, f"Node fairness: {about}", 2 * len(trials), columns=2, note=lab.caveat, height=3
        ) as grid,
    ):
        for timeline, left, right in zip(timelines, grid[::2], grid[1::2], strict=True):
            _draw_spread(left, timeline, given)
            _draw_buckets(right, timeline)
        charts.legend(grid[0], loc="upper left")
        charts.shared_legend(grid[1::2], title=f"{given} allocated", reverse=True)


def _wave(lab: Lab, size: Resources, pods: int) -> Deployment:
    pod = replace(lab.suite.template, resources=size, replicas=pods)
    amounts = write_pod(pod)["spec"]["containers"][0]["resources"]
    return Deployment(
        pod, RequestConfig(pods, request_resources=amounts["requests"], limit_resources=amounts["limits"])
    )


def _pod_size(case: NodeFairnessCase, nodes: list[ReadyNode], name: str, pods: int) -> Resources:
    if pods > MOST_PODS:
        raise Refusal(f"{pods:,} pods are more than the limit of {MOST_PODS:,}", "limit")
    free = sum((node.total - node.used).plain.get(name, 0) for node in nodes)
    units = int(free * case.allocate_percentage / 100 / pods) // grain(name) * grain(name)
    if not units:
        raise Refusal(f"too little is free to share among {pods:,} pods: lower numPodsPerNode")
    return Resources({name: units}, {})


def _tabulate(out: Output, timelines: list[_Timeline], nodes: list[ReadyNode], resource: str) -> None:
    tenths = {
        f"{_BUCKETS[0]} and so on": f"How many nodes had that much of their {resource} allocated by then."
    }
    for each in timelines:
        steps = zip(each.times[::_SAMPLES_PER_ROW], each.buckets[::_SAMPLES_PER_ROW], strict=True)
        rows = [[format_seconds(time), *(f"{count or ''}" for count in counts)] for time, counts in steps]
        out.table(
            f"Nodes by {resource} allocated ÷ capacity: {each.label}",
            Table(["Time", *_BUCKETS], rows, tenths),
        )
    rows = [[each.label, *(f"{x:.1%}" for x in (*each.spreads[-1], each.final.std()))] for each in timelines]
    meanings = {
        "min, median, max": "The emptiest node, the middle one and the fullest.",
        "p10, p90": "A tenth of the nodes are emptier than the one, and a tenth fuller than the other.",
        "std dev": "The standard deviation over the nodes. At 0%, all are equally full.",
    }
    out.table("Allocated ÷ capacity at the end", Table(["Scheduler", *_SPREAD, "std dev"], rows, meanings))
    out.csv(
        ["scheduler", "time_s", *_BUCKETS],
        (
            [each.label, round(time, 6), *counts]
            for each in timelines
            for time, counts in zip(each.times.tolist(), each.buckets.tolist(), strict=True)
        ),
        "-distribution",
    )
    out.csv(
        ["scheduler", "node", "allocated_fraction"],
        (
            [each.label, node.name, round(fraction, 6)]
            for each in timelines
            for node, fraction in zip(nodes, each.final.tolist(), strict=True)
        ),
        "-nodes",
    )


def _draw_spread(axes: Axes, timeline: _Timeline, resource: str) -> None:
    lowest, low, middle, high, highest = timeline.spreads.T
    for bottom, top, alpha, label in ((lowest, highest, 0.18, "all nodes"), (low, high, 0.35, "middle 80%")):
        axes.fill_between(timeline.times, bottom, top, color=charts.colour(0), alpha=alpha, lw=0, label=label)
    axes.plot(timeline.times, middle, color=charts.colour(0), label="median")
    axes.set(title=timeline.label, xlabel="seconds", ylabel=f"{resource} allocated", ylim=(0, 1.03))
    axes.margins(x=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_buckets(axes: Axes, timeline: _Timeline) -> None:
    colours = matplotlib.colormaps["viridis_r"](np.linspace(0, 1, len(_BUCKETS)))
    # Held a little past the end, or the final state would have no width.
    times, counts = [*timeline.times, 1.05 * timeline.times[-1]], [*timeline.buckets, timeline.buckets[-1]]
    axes.stackplot(times, np.transpose(counts), labels=_BUCKETS, colors=colours, step="post", lw=0)
    axes.set(title="Its nodes, by how full they are", xlabel="seconds", ylabel="nodes")
    axes.margins(0)
    axes.yaxis.set_major_formatter(charts.PLAIN_NUMBERS)
