"""The node and device where a pod takes the least from what later pods could use."""

from collections.abc import Hashable
from typing import Self

import numpy as np

from apportion.allocator.placement.plugins import Score
from apportion.allocator.placement.scores.defrag.mix import RecentPods
from apportion.allocator.placement.scores.defrag.usable import UsableGpu
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.state.columns import Floats, RowArray, Rows
from apportion.allocator.placement.state.node import Node
from apportion.proto.resources.amounts import DEVICE

_WORTH_GROUPING = 64


class KeepsGpusUsable(Score):
    name = "usable_gpus"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._recent = RecentPods()
        self._usable: UsableGpu | None = None
        self._asked = False
        """Whether any score was given since the mix last drifted. Other policies' caches are left alone."""

    def key(self, pod: Shape) -> Hashable:
        return pod.gpus, pod.requests.get("cpus"), pod.requests.get("mem")

    def for_overlay(self, state: State) -> Self:
        usable = self._current()
        twin = super().for_overlay(state)
        twin._usable = usable and usable.for_overlay(state.nodes)
        return twin

    def submitted(self, pod: Shape, count: int) -> None:
        # A pod without GPUs can use none wherever others go, so it says nothing about where they should.
        if pod.gpus:
            self._recent.add(pod, count)
            if self._asked and self._recent.drifted:
                self._asked = False
                self.nodes.change_all()

    def score(self, pod: Shape, rows: Rows) -> Floats:
        usable = self._current()
        if usable is None:
            return np.full(len(rows), 100.0)
        if len(rows) < _WORTH_GROUPING:
            return 100 / (1 + _least_lost(usable, pod, rows))
        _, first, alike = np.unique(usable.states[rows], return_index=True, return_inverse=True)
        return 100 / (1 + _least_lost(usable, pod, rows[first])[alike])

    def device(self, pod: Shape, node: Node) -> int | None:
        devices = node.devices()
        levels = sorted({free for free in devices if free >= pod.gpus})
        if len(levels) < 2 or (usable := self._current()) is None:
            return None
        lost = usable.lost(pod, np.full(len(levels), node.row), np.array(levels))
        return devices.index(levels[lost.argmin()])

    def _current(self) -> UsableGpu | None:
        self._asked = True
        mix = self._recent.mix()
        if mix is None:
            return None
        if self._usable is None or self._usable.mix is not mix or self._usable.version != self.nodes.version:
            self._usable = UsableGpu(self.nodes, mix)
        self._usable.refresh()
        return self._usable


def _least_lost(usable: UsableGpu, pod: Shape, rows: RowArray) -> Floats:
    """For each row, on the best of its devices."""
    if not 0 < pod.gpus < DEVICE:
        return usable.lost(pod, rows)
    levels = usable.levels.take(rows, 0)
    roomy = levels >= pod.gpus
    lost = np.full(levels.shape, np.inf)
    lost[roomy] = usable.lost(pod, rows[roomy.nonzero()[0]], levels[roomy])
    least: Floats = lost.min(1)
    return least
