"""Where a pod's time goes, from submitted to running."""

from collections import Counter
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes

from apportion.bench import charts
from apportion.bench.cases.meter import format_seconds
from apportion.bench.perf.drawing import draw_count_over_time
from apportion.bench.perf.lab import Lab
from apportion.bench.perf.output import Output
from apportion.bench.perf.schema import E2ECase
from apportion.bench.perf.trials import MEANINGS, MOMENTS, Moment, Trial, run_trials
from apportion.bench.tables import Table

_STAGES: tuple[tuple[Moment, Moment], ...] = (
    ("submitted", "accepted"),
    ("accepted", "bound"),
    ("bound", "running"),
    ("submitted", "running"),
)
_RANKS = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
_SHADES = ("#bcd9ec", "#74b0d6", "#2f84bb", "#0b4a73")


async def run_case(lab: Lab, out: Output, case: E2ECase) -> None:
    deployments = lab.suite.deployments(case.request_configs)
    (trial,) = await run_trials(lab, out, lab.suite.scenarios.e2e_perf, [case.scheduler_name], deployments)
    stages = {f"{start} → {end}": _durations(trial, start, end) for start, end in _STAGES}
    stages = {name: seconds for name, seconds in stages.items() if seconds}
    rows = [
        [name, f"{len(seconds):,}", *map(format_seconds, [fmean(seconds), *_percentiles(seconds)])]
        for name, seconds in stages.items()
    ]
    meanings = {
        f"{start} → {end}": f"From when {MEANINGS[start]} until {MEANINGS[end]}." for start, end in _STAGES
    }
    meanings["p50, p90, p99"] = "The time within which half, 90% and 99% of the pods got through the stage."
    out.table("Time in each stage", Table(["Stage", "Pods", "mean", *_RANKS], rows, meanings))
    if per_node := Counter(record.node for record in trial.records if record.bound).values():
        out.say(f"{len(per_node):,} nodes got pods: from {min(per_node):,} to {max(per_node):,} each.")

    title = f"From submitted to running: {case.description or f'{trial.pods:,} pods'}"
    if len(stages) == len(_STAGES):
        *steps, whole = stages
        median, _, slowest, _ = map(format_seconds, _percentiles(stages[whole]))
        out.finding(
            f"{title}. Under {trial.scheduler.label}, half of the pods ran within {median} and 99% within"
            f" {slowest}; the longest stage was {max(steps, key=lambda name: fmean(stages[name]))}."
        )
    note = f"{trial.scheduler.label}. {lab.caveat}"
    with (
        out.chart() as path,
        charts.panels(path, title, 2, columns=2, note=note, height=4.2) as (left, right),
    ):
        for index, moment in enumerate(MOMENTS):
            # Thick to thin, so that lines which coincide all show.
            draw_count_over_time(
                left, trial.times(moment), trial.seconds, label=moment, linewidth=4.2 - index
            )
        left.set(title="Pods that have got this far", xlabel="seconds", xlim=(0, None), ylim=(0, None))
        charts.legend(left, loc="best")
        _draw_percentiles(right, stages)


def _durations(trial: Trial, start: str, end: str) -> list[float]:
    spans = ((getattr(record, start), getattr(record, end)) for record in trial.records)
    return sorted(last - first for first, last in spans if first and last)


def _percentiles(seconds: list[float]) -> list[float]:
    return [float(each) for each in np.percentile(seconds, list(_RANKS.values()), method="inverted_cdf")]


def _draw_percentiles(axes: Axes, stages: dict[str, list[float]]) -> None:
    for index, name in enumerate(_RANKS):
        values = [_percentiles(seconds)[index] for seconds in stages.values()]
        places = [stage + 0.2 * (index - 1.5) for stage in range(len(stages))]
        bars = axes.barh(places, values, height=0.19, color=_SHADES[index], label=name)
        axes.bar_label(bars, list(map(format_seconds, values)), padding=3, fontsize=8)
    axes.set_yticks(range(len(stages)), [name.replace(" →", "\n→") for name in stages])
    axes.set(title="Time in each stage", xlabel="seconds")
    axes.margins(x=0.2)
    axes.grid(axis="y", visible=False)
    axes.invert_yaxis()
    charts.legend(axes, loc="best")
