"""Caches the nodes that pass a pod's static filters. Nothing later looks at any other node."""

import numpy as np

from apportion.allocator.placement.search.budget import CacheBudget
from apportion.allocator.placement.search.stages import Plugins, add_scores, passing
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, RowArray, Rows
from apportion.allocator.placement.state.nodes import Nodes

_NO_ROWS: RowArray = np.zeros(0, np.intp)
_NO_SCORES: Floats = np.zeros(0)


class EligibleNodes:
    def __init__(self, nodes: Nodes, budget: CacheBudget, pod: Shape, plugins: Plugins) -> None:
        self._nodes, self._budget, self._pod = nodes, budget, pod
        self._filters, self._scores = plugins.filters, plugins.scores
        self.counted = False
        self.forget()

    def forget(self) -> None:
        self._version = -1
        self.rows = _NO_ROWS
        self.span: Rows = _NO_ROWS
        """The same rows, as a slice if they have no gaps."""
        self.places = _NO_ROWS
        """By row: its index in `rows`, or -1."""
        self.scores = _NO_SCORES
        """The sum of the static scores, in the order of `rows`."""
        self.even = True
        """Whether those are all the same."""

    def refresh(self) -> None:
        """Call this before reading."""
        nodes = self._nodes
        if self._version == nodes.version:
            return
        self._budget.spend(self, 3 * len(nodes.by_row))
        present = np.flatnonzero(nodes.present)
        self.rows = rows = present[passing(self._filters, self._pod, present, len(present))]
        gapless = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
        self.span = slice(int(rows[0]), int(rows[-1]) + 1) if gapless else rows
        self.places = np.full(len(nodes.by_row), -1, np.intp)
        self.places[rows] = np.arange(len(rows))
        self.scores = add_scores(np.zeros(len(rows)), self._scores if len(rows) else (), self._pod, rows)
        self.even = not len(rows) or self.scores.min() == self.scores.max()
        self._version = nodes.version
