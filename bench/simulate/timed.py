"""Playing a trace on simulated time, which jumps from one arrival or ending to the next."""

import heapq
import math
from collections import deque
from collections.abc import Sequence

from apportion.allocator.placement import Policy
from apportion.bench.simulate.cluster import Cluster, Placed
from apportion.bench.simulate.trace import TraceNode, TracePod
from apportion.bench.simulate.waiting import Waiting


def play_timed(nodes: Sequence[TraceNode], pods: Sequence[TracePod], policy: Policy) -> list[Placed]:
    """At each instant pods end, then those that wait are tried, then those that arrive."""
    cluster = Cluster(nodes, policy)
    waiting = Waiting(cluster)
    arrivals = deque(enumerate(sorted(pods, key=lambda pod: pod.arrival)))
    endings: list[tuple[float, str, Placed]] = []
    while arrivals or endings:
        now = min(arrivals[0][1].arrival if arrivals else math.inf, endings[0][0] if endings else math.inf)
        freed = set()
        while endings and endings[0][0] == now:
            _, _, ended = heapq.heappop(endings)
            cluster.release(ended.pod)
            freed.add(ended.node)
        started = list(waiting.retry(freed, now))

        arrived = []
        while arrivals and arrivals[0][1].arrival == now:
            cluster.announce(arrivals[0][1])
            arrived.append(arrivals.popleft())
        for turn, pod in arrived:
            if placed := cluster.place(pod, now):
                started.append(placed)
            else:
                waiting.add(turn, pod)

        for placed in started:
            if placed.end is not None:
                heapq.heappush(endings, (placed.end, placed.pod.name, placed))
    return cluster.placed
