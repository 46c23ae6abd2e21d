"""What only the daemon can measure: real time, and the depth of its queues."""

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable


class Timings:
    bounds = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)

    def __init__(self) -> None:
        self.count = 0
        self.sum = 0.0
        self.recent: deque[float] = deque(maxlen=1000)
        self.buckets = [0] * (len(self.bounds) + 1)
        """How many fell at or below each bound and above the one before. The last has no bound."""

    def add(self, seconds: float) -> None:
        self.count += 1
        self.sum += seconds
        self.recent.append(seconds)
        self.buckets[bisect_left(self.bounds, seconds)] += 1


class ActorStats:
    def __init__(self) -> None:
        self.started_at = time.time()
        self.cycle_seconds = Timings()
        self.cycle_wait_seconds = Timings()
        """From when a cycle was due or triggered until it began."""
        self.commit_seconds = Timings()
        self.connections = 0
        self.queue_depths: Callable[[], dict[str, int]] = dict
