"""The two caches of the search: which nodes a pod could ever use, and how good each of them is now."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from apportion.allocator.placement.pieces import Filter, Score
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, Mask, RowArray, Rows
from apportion.allocator.placement.state.nodes import Nodes

Weighted = Sequence[tuple[Score, float]]
UNFIT = -np.inf
_MOST_CELLS = 2_000_000
_MOST_SINGLY = 4
_NO_ROWS: RowArray = np.zeros(0, np.intp)
_NO_SCORES: Floats = np.zeros(0)


def passing(filters: Sequence[Filter], pod: Shape, rows: Rows, count: int) -> Mask:
    passes = np.ones(count, np.bool_)
    for each in filters:
        for _, clear in each.check(pod, rows):
            passes &= clear
    return passes


def add_scores(total: Any, scores: Weighted, pod: Shape, rows: Rows) -> Any:
    for score, weight in scores:
        points = score.score(pod, rows)
        total = total + (points if weight == 1 else np.asarray(points) * weight)
    return total


class Pieces(NamedTuple):
    """Those of one stage that apply to a pod."""

    filters: Sequence[Filter]
    scores: Weighted
    elementwise: bool


class Budget:
    """Bounds the memory of a cache, by having its oldest entries forget their columns."""

    def __init__(self) -> None:
        self._entries: deque[tuple[Pool | Ranking, int]] = deque()
        self._cells = 0

    def spend(self, entry: "Pool | Ranking", cells: int) -> None:
        if entry.counted:
            return
        cells += 500  # What an entry costs in itself.
        while self._entries and self._cells + cells > _MOST_CELLS:
            oldest, freed = self._entries.popleft()
            oldest.counted = False
            oldest.forget()
            self._cells -= freed
        entry.counted = True
        self._entries.append((entry, cells))
        self._cells += cells


class Pool:
    """The nodes that pass the filters which read only specs. Nothing later looks at any other node."""

    def __init__(self, nodes: Nodes, budget: Budget, pod: Shape, pieces: Pieces) -> None:
        self._nodes, self._budget, self._pod = nodes, budget, pod
        self._filters, self._scores, _ = pieces
        self.counted = False
        self.forget()

    def forget(self) -> None:
        self.version = -1
        self.rows = _NO_ROWS
        self.span: Rows = _NO_ROWS
        """The same rows, as a slice if they have no gaps."""
        self.places = _NO_ROWS
        """By row: its index in `rows`, or -1."""
        self.scores = _NO_SCORES

    def refresh(self) -> None:
        nodes = self._nodes
        if self.version == nodes.version:
            return
        self._budget.spend(self, 3 * len(nodes.by_row))
        present = np.flatnonzero(nodes.present)
        self.rows = rows = present[passing(self._filters, self._pod, present, len(present))]
        gapless = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
        self.span = slice(int(rows[0]), int(rows[-1]) + 1) if gapless else rows
        self.places = np.full(len(nodes.by_row), -1, np.intp)
        self.places[rows] = np.arange(len(rows))
        self.scores = add_scores(np.zeros(len(rows)), self._scores if len(rows) else (), self._pod, rows)
        self.version = nodes.version


class Ranking:
    """Scores for a pool's nodes, by the pieces that read their load. Only changed ones are judged again."""

    __slots__ = (
        "_budget", "_elementwise", "_filters", "_nodes", "_pod", "_position", "_scores", "_totals",
        "_version", "counted", "pool",
    )  # fmt: skip

    def __init__(self, nodes: Nodes, budget: Budget, pod: Shape, pool: Pool, pieces: Pieces) -> None:
        self._nodes, self._budget, self._pod = nodes, budget, pod
        self._filters, self._scores, self._elementwise = pieces
        self.pool = pool
        self.counted = False
        self._totals: Floats | None = None
        """None while no node fits, so that pods which fit nowhere hold no memory."""
        self._position = self._version = -1

    def forget(self) -> None:
        if self._totals is not None:
            self._totals, self._version = None, -1

    def totals(self) -> Floats | None:
        """In the order of the pool's rows, with `UNFIT` where a filter refuses. None if all do."""
        nodes, pool = self._nodes, self.pool
        pool.refresh()
        changed = nodes.changed_since(self._position) if self._version == nodes.version else None
        if changed is not None and len(changed) <= _MOST_SINGLY and self._elementwise:
            for row in changed:
                self._judge_one(row)
        elif changed is None or len(changed) > len(pool.rows) // 2:
            self._judge_all()
        elif changed:
            self._judge_some(changed)
        totals, first_time = self._totals, self._position < 0
        self._position, self._version = nodes.position, nodes.version
        if first_time:  # Many shapes come only once, and keeping their columns would flush the CPU's cache.
            self.forget()
        elif totals is not None and not self.counted:
            self._budget.spend(self, len(totals))
        return totals

    def _judge_all(self) -> None:
        pool = self.pool
        self._totals = self._judge(pool.span if self._elementwise else pool.rows, pool.scores)

    def _judge_some(self, changed: list[int]) -> None:
        places = self.pool.places[changed]
        places = places[places >= 0]
        totals = self._judge(self.pool.rows[places], self.pool.scores[places])
        if totals is not None or self._totals is not None:
            self._writable()[places] = UNFIT if totals is None else totals

    def _judge_one(self, row: int) -> None:
        """The same arithmetic as `_judge` on plain numbers, which is several times faster for one node."""
        pod, place = self._pod, self.pool.places[row]
        if place < 0:
            return
        for each in self._filters:
            for _, clear in each.check(pod, row):
                if not clear:
                    if self._totals is not None:
                        self._totals[place] = UNFIT
                    return
        self._writable()[place] = add_scores(self.pool.scores[place], self._scores, pod, row)

    def _judge(self, rows: Rows, base: Floats) -> Floats | None:
        fits = passing(self._filters, self._pod, rows, len(base))
        fitting = np.count_nonzero(fits)
        if not fitting:
            return None
        totals: Floats
        if self._elementwise and self._scores:
            totals = add_scores(base, self._scores, self._pod, rows)
            return totals if fitting == len(base) else np.where(fits, totals, UNFIT)
        totals = np.full(len(base), UNFIT)
        totals[fits] = add_scores(base[fits], self._scores, self._pod, rows[fits] if self._scores else None)
        return totals

    def _writable(self) -> Floats:
        if self._totals is None:
            self._totals = np.full(len(self.pool.rows), UNFIT)
        return self._totals
