"""How fast pods start."""

from bisect import bisect_left

from apportion.bench import charts
from apportion.bench.cases.meter import format_number, format_seconds
from apportion.bench.perf.drawing import draw_count_over_time
from apportion.bench.perf.lab import Lab
from apportion.bench.perf.output import Output
from apportion.bench.perf.schema import ThroughputCase
from apportion.bench.perf.trials import Trial, run_trials
from apportion.bench.tables import Table

_WINDOWS = (1.0, 0.1)


async def run_case(lab: Lab, out: Output, case: ThroughputCase) -> None:
    scenario, deployments = lab.suite.scenarios.throughput, lab.suite.deployments(case.request_configs)
    trials = await run_trials(lab, out, scenario, scenario.scheduler_names, deployments)
    # One window for all, so that their peaks can be compared.
    shortest = min(trial.seconds for trial in trials)
    window = next((each for each in _WINDOWS if 2 * each <= shortest), _WINDOWS[-1])
    rows = []
    title = f"Throughput: {case.description or f'{trials[0].pods:,} pods'}"
    note = f"The peak is the busiest {format_seconds(window)}. {lab.caveat}"
    with out.chart() as path, charts.chart(path, title, x="seconds", y="pods started", note=note) as axes:
        for trial in trials:
            times = trial.times("running")
            average, peak = map(format_number, rates(trial, window))
            label = f"{trial.scheduler.label}: average {average}/s, peak {peak}/s"
            draw_count_over_time(axes, times, trial.seconds, label=label)
            rows.append(
                [trial.scheduler.label, f"{len(times):,}", format_seconds(trial.seconds), average, peak]
            )
        axes.axhline(trials[0].pods, color=charts.MUTED, linewidth=0.8, linestyle=":")
        axes.set(xlim=(0, None), ylim=(0, None))
        charts.legend(axes, loc="lower left", bbox_to_anchor=(0, 1))
    headers = ["Scheduler", "Started", "Time", "Average/s", f"Peak/s, over {format_seconds(window)}"]
    meanings = {
        "Time": "From sending the first pod until the last ran, or until the wait was given up.",
        "Average/s": "Pods started, divided by that time.",
        headers[-1]: "The rate in the busiest stretch of that length.",
    }
    out.table("Pods started", Table(headers, rows, meanings))
    ranked = sorted(((rates(trial, window)[0], trial.scheduler.label) for trial in trials), reverse=True)
    (best, leader), others = ranked[0], [f"{format_number(rate)} for {label}" for rate, label in ranked[1:]]
    against = f", against {' and '.join(others)}" if others else ""
    out.finding(f"{title}. {leader} started {format_number(best)} pods a second{against}.")


def rates(trial: Trial, window: float) -> tuple[float, float]:
    """Pods started a second: on average, and in the busiest window."""
    times = trial.times("running")
    if not times:
        return 0.0, 0.0
    busiest = max(bisect_left(times, time + window) - index for index, time in enumerate(times))
    average = len(times) / trial.seconds
    return average, max(average, busiest / window)
