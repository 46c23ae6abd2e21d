"""What the runs show, in sentences: which policy is best, and what limits that answer."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from apportion.bench.cases.meter import format_number
from apportion.bench.simulate.runs import Run, by_policy

RESOURCE_NAMES = {"gpu": "GPU", "cpu": "CPU", "memory": "memory"}
_TIME_UNITS = (("days", 86_400), ("hours", 3_600), ("minutes", 60))
_SAME_SHARE = 0.0001
_SAME_WAIT = 0.005
_FULL = 0.8
_FEW_JOBS = 0.01
_EXAMPLES = 5


def time_unit(seconds: float) -> tuple[str, int]:
    """The name and length of the unit in which this long a time reads best."""
    return next((unit for unit in _TIME_UNITS if seconds >= 3 * unit[1]), ("seconds", 1))


def format_duration(seconds: float) -> str:
    name, length = time_unit(seconds)
    return f"{format_number(round(seconds / length, 6))} {'min' if name == 'minutes' else name[0]}"


def best_policies(runs: Sequence[Run]) -> list[str]:
    """Several if they tie.

    A fill is judged by what it allocates. A timed run is judged by jobs never placed, then by the mean wait.
    """
    grouped = by_policy(runs)
    if runs[0].fill:
        shares = {name: [run.allocation(run.resource) for run in its] for name, its in grouped.items()}
        most = max(shares.values(), key=fmean)
        return [name for name, its in shares.items() if _within_chance(most, its)]
    fewest = min(len(run.reasons) for run in runs)
    waits = {run.policy: run.overall.wait_seconds["mean"] for run in runs if len(run.reasons) == fewest}
    return [name for name, wait in waits.items() if wait <= min(waits.values()) * (1 + _SAME_WAIT)]


def finding(runs: Sequence[Run]) -> str:
    grouped, best = by_policy(runs), best_policies(runs)
    result = _result(grouped[best[0]])
    if len(grouped) == 1:
        return f"Under {best[0]}, {result}."
    if len(best) == 1:
        return f"The best policy is {best[0]}: {result}."
    who = "The policies tie" if len(best) == len(grouped) else f"{' and '.join(best)} tie for best"
    return f"{who}: under {best[0]}, {result}."


def caveats(runs: Sequence[Run], left_out: Mapping[str, str]) -> list[str]:
    sentences = []
    if not runs[0].fill and (peak := _peak_if_never_full(runs)):
        sentences.append(
            f"The cluster never fills: at most {peak[0]:.1%} of its {RESOURCE_NAMES[peak[1]]} is in use."
            " That says little about the policies: to compare them on a full cluster, use --fill 1.3."
        )
    for reason, count in Counter(left_out.values()).items():
        names = [name for name, its in left_out.items() if its == reason][:_EXAMPLES]
        more = f" and {count - len(names):,} more" * (count > len(names))
        nodes = f"{count:,} of {len(left_out) + len(runs[0].nodes):,} nodes"
        sentences.append(
            f"Left out, {reason}, {'is' if count == 1 else 'are'} {nodes}: {', '.join(names)}{more}."
        )
    if not runs[0].fill and (reasons := next((run.reasons for run in runs if run.reasons), None)):
        name, reason = next(iter(reasons.items()))
        sentences.append(f"The first job never placed is {name}: {reason}")
    return sentences


def _result(runs: Sequence[Run]) -> str:
    run = runs[0]
    if run.fill:
        share = fmean(each.allocation(run.resource) for each in runs)
        return f"{share:.2%} of the {RESOURCE_NAMES[run.resource]} is allocated"
    jobs, never, waited, waits, *_ = run.overall
    result = f"{'no job' if not never else 'no other job'} waits"
    if waited:
        mean, longest = format_duration(waits["mean"]), format_duration(waits["max"])
        result = f"{waited:,} of {jobs:,} jobs wait, {longest} at most, and the mean wait is {mean}"
    return (
        f"{never:,} of {jobs:,} jobs {'is' if never == 1 else 'are'} never placed; {result}"
        if never
        else result
    )


def _within_chance(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether the mean gap is within two standard errors. Each seed gave both policies the same pods."""
    gaps = [a - b for a, b in zip(first, second, strict=True)]
    error = stdev(gaps) / math.sqrt(len(gaps)) if len(gaps) > 1 else 0
    return fmean(gaps) < max(2 * error, _SAME_SHARE)


def _peak_if_never_full(runs: Sequence[Run]) -> tuple[float, str] | None:
    """The highest share of any resource, if it is low and hardly a job was held up."""
    peak = max((float(getattr(run.history, name).max()), name) for run in runs for name in run.resources)
    held_up = max(run.overall.waited + run.overall.never_placed for run in runs)
    waited = max(run.overall.waited for run in runs)
    roomy = peak[0] < _FULL and waited <= _FEW_JOBS * len(runs[0].jobs)
    return peak if roomy or (not held_up and peak[0] < 1) else None
