"""What only the daemon can measure: real time, and the depth of its queues."""

import time
from collections import deque
from collections.abc import Callable

from prometheus_client import Histogram

_BUCKETS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


class Timings:
    """How long something took: every time as a histogram, and the last thousand exactly."""

    def __init__(self, name: str, meaning: str) -> None:
        self.count = 0
        self.recent: deque[float] = deque(maxlen=1000)
        self.histogram = Histogram(f"apportion_{name}_seconds", meaning, buckets=_BUCKETS, registry=None)

    def add(self, seconds: float) -> None:
        self.count += 1
        self.recent.append(seconds)
        self.histogram.observe(seconds)


class ActorStats:
    def __init__(self) -> None:
        self.started_at = time.time()
        self.cycle_seconds = Timings("cycle", "How long allocation cycles took.")
        self.cycle_wait_seconds = Timings("cycle_wait", "How long due cycles waited to begin.")
        self.commit_seconds = Timings("commit", "How long writes to the store took.")
        self.connections = 0
        self.queue_depths: Callable[[], dict[str, int]] = dict
