"""Caches the least important pod of each node, so that preemption looks at the most promising nodes first."""

from typing import Self

import numpy as np

from apportion.allocator.placement.plugins import Plugin
from apportion.allocator.placement.preemption.cost import Cost, importance
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.state.columns import RowArray

_NO_PODS = (np.inf, 0.0)


class Weakest(Plugin):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._importance = np.zeros((0, 2))
        self._position = -1

    def for_overlay(self, state: State) -> Self:
        self._refresh()
        twin = super().for_overlay(state)
        twin._importance = self._importance.copy()
        return twin

    def order(self, rows: RowArray, ceiling: float) -> list[int]:
        """Those of the rows that have a pod with a priority below the ceiling, the weakest first."""
        self._refresh()
        rows = rows[self._importance[rows, 0] < ceiling]
        ordered: list[int] = rows[np.lexsort(self._importance[rows].T[::-1])].tolist()
        return ordered

    def least_cost(self, row: int) -> Cost:
        """No victims on a row that `order` gave can cost less."""
        priority, youth = self._importance[row].tolist()
        return Cost.at_least(1, int(priority), youth)

    def _refresh(self) -> None:
        nodes = self.nodes
        changed = nodes.changed_since(self._position)
        if changed is None or len(self._importance) != len(nodes.by_row):
            self._importance, changed = np.zeros((len(nodes.by_row), 2)), list(nodes.rows.values())
        for row in set(changed):
            node = nodes.by_row[row]
            self._importance[row] = min(map(importance, node.bindings if node else ()), default=_NO_PODS)
        self._position = nodes.position
