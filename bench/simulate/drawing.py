"""The charts. Each draws every run, in its policy's colour."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from apportion.allocator.placement.state.columns import Floats
from apportion.bench.charts import PLAIN_NUMBERS, colour, panels, shared_legend
from apportion.bench.simulate.runs import Run, by_policy
from apportion.bench.simulate.summary import format_duration, time_unit

_CLOSE_UP = 0.85
_STEPS = 250
_SHARE = "% of capacity"


def draw_allocation(path: Path, runs: Sequence[Run], note: str) -> None:
    if runs[0].fill:
        with panels(path, "GPU allocated as pods arrive", 2, note=note) as grid:
            for axes, title in zip(grid, ("The whole run", "Its end, close up"), strict=True):
                _over_time(axes, runs, "gpu", title, _SHARE)
            lowest = 100 * min(run.gpu_allocation for run in runs) * _CLOSE_UP
            grid[1].set_xlim(left=lowest)
            grid[1].set_ylim(bottom=lowest)
            shared_legend(grid)
        return
    with panels(path, "Allocation over time", 3, note=note, height=2.2) as grid:
        for axes, title in zip(grid, ("GPU", "CPU", "Memory"), strict=True):
            _over_time(axes, runs, title.lower(), title, _SHARE)
        shared_legend(grid)


def draw_stranded(path: Path, runs: Sequence[Run], note: str) -> None:
    with panels(path, "Stranded GPU", 1, note=note, height=3.6) as grid:
        _over_time(grid[0], runs, "stranded_gpu", "Free, but out of reach of the average pod", _SHARE)
        shared_legend(grid)


def draw_waiting(path: Path, runs: Sequence[Run], note: str) -> None:
    longest = max(run.wait_seconds()["max"] for run in runs)
    with panels(path, "Waiting", 2 if longest else 1, note=note) as grid:
        _over_time(grid[0], runs, "unplaced_pods", "Pods waiting" if longest else _no_waits(runs), "pods")
        grid[0].set_ylim(top=max(1, grid[0].get_ylim()[1]))
        grid[0].yaxis.set_major_locator(MaxNLocator(6, integer=True))
        if longest:
            _by_wait(grid[1], runs, longest)
        shared_legend(grid)


def _by_wait(axes: Axes, runs: Sequence[Run], longest: float) -> None:
    unit, length = time_unit(longest)
    for run, style in _styled(runs):
        waits = np.array(run.waits())
        times = np.unique(np.append(waits, 0))
        axes.plot(times / length, len(waits) - np.searchsorted(waits, times, "right"), **style)
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.set(title="Pods that were placed after a longer wait than this", xlabel=unit, ylabel="pods")
    axes.set_ylim(0, 1.5 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(PLAIN_NUMBERS)


def _no_waits(runs: Sequence[Run]) -> str:
    return "Pods that never found a node" if any(run.unplaced() for run in runs) else "No pod had to wait"


def _over_time(axes: Axes, runs: Sequence[Run], series: str, title: str, label: str) -> None:
    first, last = runs[0].history.time[0], max(run.history.time[-1] for run in runs)
    averaged = not runs[0].fill and any(len(run.history.time) > 2 * _STEPS for run in runs)
    if runs[0].fill:
        first, length, across = 0.0, 0.01, "GPU asked for so far, % of capacity"
    else:
        unit, length = time_unit(last - first)
        across = f"{unit} since the first arrival"
        across += f" (means over {format_duration((last - first) / _STEPS)})" if averaged else ""
    for run, style in _styled(runs):
        time, values = run.history.time, getattr(run.history, series) * (100 if label == _SHARE else 1)
        if averaged:
            time, values = _averaged(time, values, np.linspace(first, last, _STEPS + 1))
        # The end is marked, or a run of one instant would not show.
        axes.plot((time - first) / length, values, marker="o", markersize=3.5, markevery=[-1], **style)
    axes.set(title=title, xlabel=across, ylabel=label)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PLAIN_NUMBERS)


def _averaged(time: Floats, values: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """Thousands of steps would be a smear in which one policy hides the others."""
    edges = np.append(edges[edges < time[-1]], time[-1])
    areas = np.append(0, np.cumsum(values[:-1] * np.diff(time)))
    return edges, np.append(np.diff(np.interp(edges, time, areas)) / np.diff(edges), values[-1])


def _styled(runs: Sequence[Run]) -> Iterator[tuple[Run, dict[str, Any]]]:
    policies = list(by_policy(runs))
    for run in runs:
        index = policies.index(run.policy)
        # Later lines are thinner, so that equal ones all show.
        width = 0.8 if len(runs) > len(policies) else 1.1 + 0.7 * min(len(policies) - 1 - index, 2)
        yield (
            run,
            {"label": run.policy, "color": colour(index), "linewidth": width, "drawstyle": "steps-post"},
        )
