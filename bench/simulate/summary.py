"""Runs in figures: a table for people, and JSON for programs."""

from collections.abc import Sequence
from statistics import fmean

from apportion.bench.cases.meter import format_number
from apportion.bench.simulate.runs import Run, by_policy
from apportion.bench.tables import Table

_TIME_UNITS = (("days", 86_400), ("hours", 3_600), ("minutes", 60))


def time_unit(seconds: float) -> tuple[str, int]:
    """The name and length of the unit in which this long a time reads best."""
    return next((unit for unit in _TIME_UNITS if seconds >= 3 * unit[1]), ("seconds", 1))


def as_table(runs: Sequence[Run]) -> Table:
    rows = [
        {"policy": policy, **(_fill_cells(its) if its[0].fill else _timed_cells(its[0]))}
        for policy, its in by_policy(runs).items()
    ]
    return Table(list(rows[0]), [list(row.values()) for row in rows])


def as_json(runs: Sequence[Run]) -> dict[str, object]:
    if len(runs) == 1:
        return _run_json(runs[0])
    means = {policy: fmean(run.gpu_allocation for run in its) for policy, its in by_policy(runs).items()}
    return {"gpu_allocation_by_policy": means, "runs": [_run_json(run) for run in runs]}


def _fill_cells(runs: Sequence[Run]) -> dict[str, str]:
    shares = [run.gpu_allocation for run in runs]
    spread = {"lowest": f"{min(shares):.2%}", "highest": f"{max(shares):.2%}"} if len(runs) > 1 else {}
    return {
        "GPU allocated": f"{fmean(shares):.2%}",
        **spread,
        "GPU stranded": f"{fmean(run.history.stranded_gpu[-1] for run in runs):.2%}",
        "CPU allocated": f"{fmean(run.history.cpu[-1] for run in runs):.2%}",
        "placed": f"{fmean(len(run.placed) for run in runs):,.0f}",
        "dropped": f"{fmean(len(run.pods) - len(run.placed) for run in runs):,.0f}",
    }


def _timed_cells(run: Run) -> dict[str, str]:
    history, waits = run.history, run.wait_seconds()
    return {
        "GPU mean": f"{history.mean(history.gpu):.2%}",
        "peak": f"{history.gpu.max():.2%}",
        "at end": f"{run.gpu_allocation:.2%}",
        "stranded": f"{history.mean(history.stranded_gpu):.2%}",
        "placed": f"{len(run.placed):,}",
        "never": f"{len(run.pods) - len(run.placed):,}",
        "waited": f"{sum(wait > 0 for wait in run.waits()):,}",
        "mean wait": format_duration(waits["mean"]),
        "p99": format_duration(waits["p99"]),
        "longest": format_duration(waits["max"]),
    }


def format_duration(seconds: float) -> str:
    name, length = time_unit(seconds)
    return f"{format_number(round(seconds / length, 3))} {'min' if name == 'minutes' else name[0]}"


def _run_json(run: Run) -> dict[str, object]:
    history = run.history
    own: dict[str, object] = {"fill": run.fill, "seed": run.seed, "copies": run.copies}
    if not run.fill:
        own = {
            "mean_gpu_allocation": history.mean(history.gpu),
            "peak_gpu_allocation": float(history.gpu.max()),
            "mean_stranded_gpu": history.mean(history.stranded_gpu),
            "wait_seconds": run.wait_seconds(),
            "end_time": float(history.time[-1]),
            "start_times": {each.pod.name: each.start for each in run.placed},
        }
    return {
        "policy": run.policy,
        "gpu_allocation": run.gpu_allocation,
        "cpu_allocation": float(history.cpu[-1]),
        "memory_allocation": float(history.memory[-1]),
        "stranded_gpu": float(history.stranded_gpu[-1]),
        "pods": len(run.pods),
        **own,
        "placements": [{"pod": each.pod.name, "node": each.node, "gpus": each.gpus} for each in run.placed],
        "unplaced": [pod.name for pod in run.unplaced()],
    }
