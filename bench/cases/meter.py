"""What a case is handed, and what it hands back.

A case is `async def case(meter: Meter, **sizes: int) -> Figures`, and runs alone in a fresh process.
"""

import cProfile
import resource
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

Figures = dict[str, float]
"""A name's ending gives its unit: `_s`, `_per_s`, `_mib`, or `ns_` in front. Any other is a count."""


@dataclass
class Lap:
    seconds: float = 0.0

    def __str__(self) -> str:
        return format_seconds(self.seconds)


class Meter:
    def __init__(self, say: Callable[[str], None], profiles: Path | None = None, phase: str = "") -> None:
        self.say = say
        """Adds a line to the text output."""
        self.profiles = profiles
        """The folder in which each process leaves its profile, if one is wanted."""
        self.laps: dict[str, list[float]] = defaultdict(list)
        self._profiled_phase = phase
        self._profile = cProfile.Profile()

    def is_profiled(self, phase: str) -> bool:
        return self.profiles is not None and self._profiled_phase in ("", phase)

    @contextmanager
    def timed(self, phase: str) -> Iterator[Lap]:
        """Time the block, and profile it if asked to. The lap is filled in on leaving."""
        lap = Lap()
        if self.is_profiled(phase):
            self._profile.enable()
        start = time.perf_counter()
        try:
            yield lap
        finally:
            lap.seconds = time.perf_counter() - start
            self._profile.disable()
        self.laps[phase].append(lap.seconds)

    def median(self, phase: str) -> float:
        return statistics.median(self.laps[phase])

    def save_profile(self) -> None:
        if self.profiles is not None and any(map(self.is_profiled, self.laps)):
            self._profile.dump_stats(self.profiles / uuid4().hex)


def peak_mib(who: int) -> float:
    """The largest resident size so far, of `resource.RUSAGE_SELF` or of the children that have ended."""
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(who).ru_maxrss * unit / 2**20, 1)


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{format_number(seconds / size)} {unit}"
    return f"{format_number(seconds * 1e9)} ns" if seconds else "0 s"


def format_number(value: float) -> str:
    """Three significant digits, or all of those before the point."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"
