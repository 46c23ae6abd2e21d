"""Mesos' recorded times, and the yardstick that carries them over to another machine.

They are of Mesos 1.12.0 (commit c1b42f7), built by g++ 12 with -O2 and with logging off: medians over the
rounds of three runs, on one machine with two cores at 2.0 GHz.
"""

import random
import statistics
import timeit
import zlib
from collections.abc import Sequence

from apportion.bench.runs.jobs import Run

CAVEAT = "scaled by a yardstick, not measured side by side"
YARDSTICK_S = 0.1457
"""What `time_yardstick` gave on that machine, in those runs."""

_FIELDS = ("allocate_s", "idle_s", "recover_s", "add_agents_s", "add_frameworks_s", "peak_mib")
_ROWS = {
    "ExtremeSuppressOffers/1000Agents/200Frameworks": (0.0518, 0.0061, 0.0617, 0.0958, 0.00403, 42.5),
    "ExtremeSuppressOffers/10000Agents/1000Frameworks": (0.541, 0.0533, 0.708, 1.32, 0.0202, 325.0),
    "ExtremeSuppressOffers/50000Agents/6000Frameworks": (2.7, 0.328, 3.32, 12.3, 0.24, 1580.0),
    "SuppressOffers/10000Agents/1000Frameworks": (0.472, 0.0967, 0.514, 0.902, 0.0227, 319.0),
    "DeclineOffers/10000Agents/1000Frameworks": (0.695, 0.205, 0.893, 1.02, 0.0157, 1130.0),
    "NestedRoles/10000Agents/1000Frameworks": (1.55, 1.68, 0.549, 13.5, 0.0334, 3050.0),
    "LargeAndSmallQuota/3000Agents/3000Frameworks": (12.6, 14.0),
}
# Each of these ran beside a yardstick of its own: that, allocate, add agents, and peak memory.
_HARD_ROWS = {
    "OneQuota/10000Agents/1000Frameworks": (0.184, 0.601, 1.37, 459.0),
    "Churn/10000Agents/1000Frameworks": (0.154, 0.865, 1.37, 665.0),
    "Production/10000Agents/1000Frameworks": (0.160, 4.47, 14.3, 3674.0),
    "Reserved/10000Agents/1000Frameworks": (0.161, 3.03, 30.9, 5910.0),
    "GpuAgents/10000Agents/1000Frameworks": (0.172, 3.97, 4.6, 572.0),
}
RECORDED = {name: dict(zip(_FIELDS, row, strict=False)) for name, row in _ROWS.items()} | {
    name: {
        "allocate_s": allocate * YARDSTICK_S / yardstick,
        "add_agents_s": add_agents * YARDSTICK_S / yardstick,
        "peak_mib": peak,
    }
    for name, (yardstick, allocate, add_agents, peak) in _HARD_ROWS.items()
}


def time_yardstick() -> float:
    """The work is fixed for good, since the recorded times are scaled by it: deflating 2 MB of letters."""
    letters = bytes(random.Random(0).choices(b"abcdefgh \n", k=2 * 10**6))
    return statistics.median(timeit.repeat(lambda: zlib.compress(letters, level=6), number=1, repeat=5))


def advantages(name: str, runs: Sequence[Run]) -> dict[str, float]:
    """By field, Mesos' figure over ours. Each time is in yardsticks of its own machine."""
    ratios: dict[str, float] = {}
    for field, theirs in RECORDED.get(name, {}).items():
        each = [
            theirs / run.figures[field] * (run.yardstick_s / YARDSTICK_S if field.endswith("_s") else 1)
            for run in runs
            if run.yardstick_s and run.figures.get(field)
        ]
        if each:
            ratios[field] = statistics.median(each)
    return ratios
