"""Runs in figures: tables for people, and JSON for programs."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from apportion.bench.simulate.finding import RESOURCE_NAMES, best_policies, finding, format_duration
from apportion.bench.simulate.runs import Figures, Run, by_policy
from apportion.bench.tables import Table

_STRANDED = (
    "GPU that is free, but that a pod cannot use: what is left of the device is too small, or the node has"
    " too little CPU or memory or too few devices. It is the mean over the pods that fit the empty node."
)
_MEANINGS = {
    f"{name} {column}": f"The share of the cluster's {name} {meaning}."
    for name in RESOURCE_NAMES.values()
    for column, meaning in (
        ("mean", "in use, on average from the first arrival to the last event"),
        ("peak", "in use at the fullest moment"),
        ("allocated", "given out at the end, as the mean over the seeds"),
    )
} | {
    "lowest": "The worst seed's share.",
    "highest": "The best seed's share.",
    "GPU stranded": _STRANDED,
    "stranded": _STRANDED,
    "placed": "Jobs that started.",
    "dropped": "Pods that fitted nowhere when their turn came.",
    "never": "Jobs that still waited when nothing was left to arrive or end. pods.csv says why.",
    "waited": "Jobs that started later than they arrived.",
    "mean wait": "From arrival to start, over all jobs that started.",
    "p99": "99% of those waited no longer than this.",
    "longest": "The longest wait.",
    "slowdown": "Mean bounded slowdown: (wait + run) / run, counting a run as 10 s or more. 1 is no delay.",
}


class JobResult(NamedTuple):
    """What a job asked for over all its pods, and what came of it."""

    name: str
    role: str
    requested_cpus: float
    requested_memory_mib: float
    requested_gpus: float
    time_limit: float | None
    wait: float | None
    reason: str | None
    """Why it was never placed."""


def policy_table(runs: Sequence[Run]) -> Table:
    grouped, best = by_policy(runs), best_policies(runs)
    mark = " (best)" if len(best) == 1 else " (tie)"
    return _table(
        [
            {"policy": policy + mark * (len(grouped) > 1 and policy in best)}
            | (_fill_cells(its) if its[0].fill else _timed_cells(its[0]))
            for policy, its in grouped.items()
        ],
        explained=True,
    )


def breakdowns(runs: Sequence[Run]) -> dict[str, Table]:
    """By title, the tables of a timed run by role and by size, where there are several of either."""
    name = RESOURCE_NAMES[runs[0].resource]
    tables = {}
    for title, header, split in (("By role", "role", Run.by_role), ("By size", f"{name}s", Run.by_size)):
        rows = [
            ({"policy": run.policy} if len(runs) > 1 else {})
            | {header: group, "jobs": f"{figures.jobs:,}", f"{name} mean": f"{figures.use:.2%}"}
            | _wait_cells(figures)
            for run in runs
            if not run.fill
            for group, figures in split(run).items()
        ]
        if len(rows) > len(runs):
            tables[title] = _table(rows)
    return tables


def as_json(runs: Sequence[Run], left_out: Mapping[str, str]) -> dict[str, object]:
    if len(runs) == 1:
        return _run_json(runs[0], left_out)
    means = {policy: fmean(run.allocation("gpu") for run in its) for policy, its in by_policy(runs).items()}
    return {
        "finding": finding(runs),
        "best_policies": best_policies(runs),
        "gpu_allocation_by_policy": means,
        "runs": [_run_json(run, left_out) for run in runs],
    }


def job_results(run: Run) -> Iterator[JobResult]:
    for job in run.jobs:
        amounts = job.amount("cpu") / 1000, round(job.amount("memory") / 2**20, 3), job.amount("gpu") / 1000
        wait = None if run.fill else run.wait(job)
        yield JobResult(job.name, job.role, *amounts, job.limit, wait, run.reasons.get(job.name))


def _table(rows: list[dict[str, str]], explained: bool = False) -> Table:
    meanings = {header: _MEANINGS[header] for header in rows[0] if explained and header in _MEANINGS}
    return Table(list(rows[0]), [list(row.values()) for row in rows], meanings)


def _fill_cells(runs: Sequence[Run]) -> dict[str, str]:
    first, *others = runs[0].resources
    shares = [run.allocation(first) for run in runs]
    cells = {f"{RESOURCE_NAMES[first]} allocated": f"{fmean(shares):.2%}"}
    if len(runs) > 1:
        cells |= {"lowest": f"{min(shares):.2%}", "highest": f"{max(shares):.2%}"}
    if first == "gpu":
        cells["GPU stranded"] = f"{fmean(run.allocation('stranded_gpu') for run in runs):.2%}"
    for name in others[:1]:
        cells[f"{RESOURCE_NAMES[name]} allocated"] = f"{fmean(run.allocation(name) for run in runs):.2%}"
    return cells | {
        "placed": f"{fmean(len(run.placed) for run in runs):,.0f}",
        "dropped": f"{fmean(len(run.reasons) for run in runs):,.0f}",
    }


def _timed_cells(run: Run) -> dict[str, str]:
    history, cells = run.history, {}
    for name in ["gpu"] if run.resource == "gpu" else run.resources:
        shares = getattr(history, name)
        cells[f"{RESOURCE_NAMES[name]} mean"] = f"{history.mean(shares):.2%}"
        cells[f"{RESOURCE_NAMES[name]} peak"] = f"{shares.max():.2%}"
    if run.resource == "gpu":
        cells["stranded"] = f"{history.mean(history.stranded_gpu):.2%}"
    return cells | {"placed": f"{len(run.starts):,}"} | _wait_cells(run.overall)


def _wait_cells(figures: Figures) -> dict[str, str]:
    waits = {
        "mean wait": format_duration(figures.wait_seconds["mean"]),
        "p99": format_duration(figures.wait_seconds["p99"]),
        "longest": format_duration(figures.wait_seconds["max"]),
        "slowdown": f"{figures.mean_bounded_slowdown:,.1f}",
    }
    counts = {"never": f"{figures.never_placed:,}", "waited": f"{figures.waited:,}"}
    return counts | (dict.fromkeys(waits, "-") if figures.never_placed == figures.jobs else waits)


def _run_json(run: Run, left_out: Mapping[str, str]) -> dict[str, object]:
    return {
        "policy": run.policy,
        **{f"{name}_allocation": run.allocation(name) for name in RESOURCE_NAMES},
        "stranded_gpu": run.allocation("stranded_gpu"),
        "pods": len(run.jobs),
        **({"fill": run.fill, "seed": run.seed, "copies": run.copies} if run.fill else _timed_json(run)),
        "placements": [{"pod": each.job.name, "node": each.node, "gpus": each.gpus} for each in run.placed],
        "unplaced": [job.name for job in run.jobs if job.name in run.reasons],
        "nodes_left_out": left_out,
        "jobs": [result._asdict() for result in job_results(run)],
    }


def _timed_json(run: Run) -> dict[str, object]:
    history = run.history
    return {
        **{f"mean_{name}_allocation": history.mean(getattr(history, name)) for name in RESOURCE_NAMES},
        **{f"peak_{name}_allocation": float(getattr(history, name).max()) for name in RESOURCE_NAMES},
        "mean_stranded_gpu": history.mean(history.stranded_gpu),
        "wait_seconds": run.overall.wait_seconds,
        "mean_bounded_slowdown": run.overall.mean_bounded_slowdown,
        "by_role": {role: figures._asdict() for role, figures in run.by_role().items()},
        "by_size": {size: figures._asdict() for size, figures in run.by_size().items()},
        "end_time": float(history.time[-1]),
        "start_times": run.starts,
    }
