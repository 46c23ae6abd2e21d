"""The charts. Each draws every run, in its policy's colour."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from apportion.allocator.placement.state.columns import Floats
from apportion.bench.charts import PLAIN_NUMBERS, colour, panels, shared_legend
from apportion.bench.simulate.finding import RESOURCE_NAMES, format_duration, time_unit
from apportion.bench.simulate.runs import Run, by_policy

_CLOSE_UP = 0.85
_STEPS = 250
_SHARE = "% of capacity"
_LONGEST_LABEL = 32


def charts_for(run: Run) -> dict[str, Callable[[Path, Sequence[Run], str], None]]:
    """By name, the charts that have something to show for this kind of run."""
    stranded = {"stranded": draw_stranded} if run.resource == "gpu" else {}
    return {"allocation": draw_allocation} | stranded | ({} if run.fill else {"waiting": draw_waiting})


def draw_allocation(path: Path, runs: Sequence[Run], note: str) -> None:
    resource, resources = runs[0].resource, runs[0].resources
    if runs[0].fill:
        with panels(path, f"{RESOURCE_NAMES[resource]} allocated as pods arrive", 2, note=note) as grid:
            for axes, title in zip(grid, ("The whole run", "Its end, close up"), strict=True):
                _over_time(axes, runs, resource, title, _SHARE)
            lowest = 100 * min(run.allocation(resource) for run in runs) * _CLOSE_UP
            grid[1].set_xlim(left=lowest)
            grid[1].set_ylim(bottom=lowest)
            shared_legend(grid)
        return
    with panels(path, "Allocation over time", len(resources), note=note, height=2.2) as grid:
        for axes, name in zip(grid, resources, strict=True):
            _over_time(axes, runs, name, f"Allocated {RESOURCE_NAMES[name]}", _SHARE)
        shared_legend(grid)


def draw_stranded(path: Path, runs: Sequence[Run], note: str) -> None:
    with panels(path, "Stranded GPU", 1, note=note, height=3.6) as grid:
        _over_time(grid[0], runs, "stranded_gpu", "Free, but out of reach of the average pod", _SHARE)
        shared_legend(grid)


def draw_waiting(path: Path, runs: Sequence[Run], note: str) -> None:
    longest = max(run.overall.wait_seconds["max"] for run in runs)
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
        waits = np.sort([wait for wait in map(run.wait, run.jobs) if wait is not None])
        times = np.unique(np.append(waits, 0))
        axes.plot(times / length, len(waits) - np.searchsorted(waits, times, "right"), **style)
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.set(title="Jobs that started after a longer wait than this", xlabel=unit, ylabel="jobs")
    axes.set_ylim(0, 1.5 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(PLAIN_NUMBERS)


def _no_waits(runs: Sequence[Run]) -> str:
    return "Pods that never found a node" if any(run.reasons for run in runs) else "No pod had to wait"


def _over_time(axes: Axes, runs: Sequence[Run], series: str, title: str, label: str) -> None:
    first, last = runs[0].history.time[0], max(run.history.time[-1] for run in runs)
    summed_up = not runs[0].fill and any(len(run.history.time) > 2 * _STEPS for run in runs)
    sum_up, word = (_means, "mean") if label == _SHARE else (_peaks, "most")
    if runs[0].fill:
        first, length = 0.0, 0.01
        across = f"{RESOURCE_NAMES[runs[0].resource]} asked for so far, % of capacity"
    else:
        unit, length = time_unit(last - first)
        across = f"{unit} since the first arrival"
        across += f" (the {word} in each {format_duration((last - first) / _STEPS)})" if summed_up else ""
    for run, style in _styled(runs):
        time, values = run.history.time, getattr(run.history, series) * (100 if label == _SHARE else 1)
        if summed_up:
            edges = np.linspace(first, last, _STEPS + 1)
            edges = np.append(edges[edges < time[-1]], time[-1])
            time, values = edges, np.append(sum_up(time, values, edges), values[-1])
        # The end is marked, or a run of one instant would not show.
        axes.plot((time - first) / length, values, marker="o", markersize=3.5, markevery=[-1], **style)
    axes.set(title=title, xlabel=across, ylabel=label)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PLAIN_NUMBERS)


def _means(time: Floats, values: Floats, edges: Floats) -> Floats:
    """Thousands of steps would be a smear in which one policy hides the others."""
    areas = np.append(0, np.cumsum(values[:-1] * np.diff(time)))
    return np.array(np.diff(np.interp(edges, time, areas)) / np.diff(edges))


def _peaks(time: Floats, values: Floats, edges: Floats) -> Floats:
    """A mean would flatten a brief wait to nothing."""
    firsts, ends = np.searchsorted(time, edges[:-1], "right") - 1, np.searchsorted(time, edges[1:])
    return np.array([values[first:end].max() for first, end in zip(firsts, ends, strict=True)])


def _shortened(name: str) -> str:
    """Long names often differ only at the end, so it is the middle that goes."""
    half = _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def _styled(runs: Sequence[Run]) -> Iterator[tuple[Run, dict[str, Any]]]:
    policies = list(by_policy(runs))
    labels = list(map(_shortened, policies))
    if len(set(labels)) < len(labels):
        labels = [f"{number}. {label}" for number, label in enumerate(labels, 1)]
    for run in runs:
        index = policies.index(run.policy)
        # Later lines are thinner, so that equal ones all show.
        width = 0.8 if len(runs) > len(policies) else 1.1 + 0.7 * min(len(policies) - 1 - index, 2)
        yield (
            run,
            {"label": labels[index], "color": colour(index), "linewidth": width, "drawstyle": "steps-post"},
        )
