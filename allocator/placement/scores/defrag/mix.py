"""What recent pods with GPUs have asked for, boiled down to a few typical requests."""

import heapq
from collections import Counter, deque
from itertools import repeat
from typing import NamedTuple

import numpy as np

from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, RowArray
from apportion.proto.messages.pod_specs import NodeTerm

REMEMBERED_PODS = 20_000
MOST_TYPICAL = 64
MOST_SELECTIONS = 64
# How much a difference in GPUs, CPUs and memory counts when requests are grouped.
_IMPORTANCE = np.array([4.0, 1.0, 0.25])

Selection = tuple[tuple[tuple[str, str], ...], tuple[NodeTerm, ...]]
"""A pod's node selector and node affinity."""
_ANYWHERE: Selection = ((), ())


class Mix(NamedTuple):
    requests: Floats
    """A row for each typical request: its GPUs, CPUs and memory, in units."""
    pods: dict[Selection, Floats]
    """By the nodes that they may use, how many pods each request stands for."""


class RecentPods:
    def __init__(self) -> None:
        self._pods: deque[tuple[int, int, int, Selection]] = deque(maxlen=REMEMBERED_PODS)
        self._unseen = 0
        self._mix: Mix | None = None

    def add(self, pod: Shape, count: int) -> None:
        selection = tuple(pod.spec.node_selector.items()), pod.spec.node_affinity
        entry = pod.gpus, pod.requests.get("cpus", 0), pod.requests.get("mem", 0), selection
        self._pods.extend(repeat(entry, min(count, REMEMBERED_PODS)))
        self._unseen += count

    @property
    def drifted(self) -> bool:
        """Whether enough have come since the last `mix` to be worth another, and scoring all nodes again."""
        return self._unseen * 5 > len(self._pods)

    def mix(self) -> Mix | None:
        """The same object until the pods have drifted. None before the first."""
        if self.drifted:
            self._mix, self._unseen = self._summarise(), 0
        return self._mix

    def _summarise(self) -> Mix:
        counted = Counter(self._pods)
        requests = np.array([entry[:3] for entry in counted], np.float64)
        counts = np.array(list(counted.values()), np.float64)
        groups = _similar(np.log1p(requests) * _IMPORTANCE, counts)
        common = dict(Counter(entry[3] for entry in self._pods).most_common(MOST_SELECTIONS))
        selections = [entry[3] if entry[3] in common else _ANYWHERE for entry in counted]
        pods = {selection: np.zeros(len(groups)) for selection in dict.fromkeys(selections)}
        for index, group in enumerate(groups):
            for member in group.tolist():
                pods[selections[member]][index] += counts[member]
        return Mix(np.array([_medians(requests[group], counts[group]) for group in groups]), pods)


def _similar(points: Floats, counts: Floats) -> list[RowArray]:
    """Group points by cutting the most scattered group in two, across its widest axis, again and again."""

    def entry(group: RowArray) -> tuple[float, int, RowArray, RowArray]:
        offsets = points[group] - points[group[0]]  # So that equal points give exactly zero.
        offsets -= np.average(offsets, 0, counts[group])
        scatter = (offsets**2 * counts[group, None]).sum(0)
        below = offsets[:, scatter.argmax()] < 0
        return -scatter.max(), group[0], group[below], group[~below]

    heap = [entry(np.arange(len(points)))]
    while len(heap) < MOST_TYPICAL and heap[0][0] < 0:
        _, _, below, above = heapq.heappop(heap)
        heapq.heappush(heap, entry(below))
        heapq.heappush(heap, entry(above))
    return [np.concatenate((below, above)) for _, _, below, above in heap]


def _medians(requests: Floats, counts: Floats) -> Floats:
    # Unlike a mean, a median is an amount that pods do ask for, so exact fits stay exact.
    each_pod = np.sort(np.repeat(requests, counts.astype(np.intp), 0), 0)
    medians: Floats = each_pod[len(each_pod) // 2]
    return medians
