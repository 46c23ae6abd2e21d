"""A base for scores that measure nodes' specs, but must be scaled or chosen at each search."""

from collections.abc import Hashable
from typing import Self

from apportion.allocator.placement.plugins import Score
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.state.columns import Floats

_MOST_KEPT = 128


class KeptColumns(Score):
    reads = "cluster"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._columns: dict[Hashable, Floats] = {}
        self._version = -1

    def for_overlay(self, state: State) -> Self:
        twin = super().for_overlay(state)
        twin._columns = self._columns.copy()
        return twin

    def measure(self, pod: Shape) -> Floats:
        """For every row, from specs alone."""
        raise NotImplementedError

    def column(self, pod: Shape, key: Hashable) -> Floats:
        """The measures, which are kept under `key` until a spec changes."""
        if self._version != self.nodes.version or len(self._columns) > _MOST_KEPT:
            self._columns, self._version = {}, self.nodes.version
        column = self._columns.get(key)
        if column is None:
            column = self._columns[key] = self.measure(pod)
        return column
