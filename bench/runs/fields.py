"""What a figure's name says about it: its unit, and which way is better."""

import statistics
from collections.abc import Sequence
from typing import Literal

from apportion.bench.cases.meter import format_number, format_seconds
from apportion.bench.runs.jobs import Run

Unit = Literal["rate", "seconds", "nanoseconds", "memory", "count"]


def unit_of(field: str) -> Unit:
    if field.endswith("_s"):
        return "rate" if field.endswith("_per_s") else "seconds"
    if field.startswith("ns_"):
        return "nanoseconds"
    return "memory" if field.endswith("_mib") else "count"


def show(field: str, value: float) -> str:
    match unit_of(field):
        case "seconds":
            return format_seconds(value)
        case "nanoseconds":
            return format_seconds(value / 1e9)
        case "rate":
            return f"{format_number(value)}/s"
        case "memory":
            return f"{format_number(value)} MiB"
    return format_number(value)


def samples(runs: Sequence[Run], *, yardstick_s: float | None = None) -> dict[str, list[float]]:
    """Each field's values. Given a yardstick, times and rates are as on a machine that has that one."""
    values: dict[str, list[float]] = {}
    for run in runs:
        slower = yardstick_s / run.yardstick_s if yardstick_s and run.yardstick_s else 1
        scales = {"seconds": slower, "nanoseconds": slower, "rate": 1 / slower}
        for field, value in run.figures.items():
            values.setdefault(field, []).append(value * scales.get(unit_of(field), 1))
    return values


def medians(runs: Sequence[Run]) -> dict[str, float]:
    return {
        field: statistics.median_low(values) if unit_of(field) == "count" else statistics.median(values)
        for field, values in samples(runs).items()
    }
