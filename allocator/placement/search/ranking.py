"""Caches how good each eligible node is for a pod, by the plugins that read its load."""

import numpy as np

from apportion.allocator.placement.search.budget import CacheBudget
from apportion.allocator.placement.search.eligible import EligibleNodes
from apportion.allocator.placement.search.stages import Plugins, add_scores, passes, passing
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, RowArray, Rows
from apportion.allocator.placement.state.nodes import Nodes

UNFIT = -np.inf
_MOST_SINGLY = 12
_FEW_NODES = 6
_MOST_DEDUPLICATED = 100
_WORTH_GROUPING = 1500


class Ranking:
    """Only the nodes that have changed are judged again."""

    __slots__ = (
        "_by_amounts", "_elementwise", "_nodes", "_pod", "_position", "_scores", "_totals", "_version",
        "counted", "eligible", "filters", "reused",
    )  # fmt: skip

    def __init__(self, nodes: Nodes, pod: Shape, eligible: EligibleNodes, plugins: Plugins) -> None:
        self._nodes, self._pod = nodes, pod
        self.filters, self._scores, self._elementwise, self._by_amounts = plugins
        self.eligible = eligible
        self.counted = False
        self.reused = False
        """Many shapes come only once, and keeping their columns would flush the CPU's cache."""
        self._totals: Floats | None = None
        """None while no node fits, so that pods which fit nowhere hold no memory."""
        self._position = self._version = -1

    def forget(self) -> None:
        if self._totals is not None:
            self._totals, self._version = None, -1

    def totals(self, budget: CacheBudget) -> Floats | None:
        """In the order of the eligible rows, with `UNFIT` where a filter refuses. Perhaps None if all do."""
        nodes, eligible = self._nodes, self.eligible
        eligible.refresh()
        changed = nodes.changed_since(self._position) if self._version == nodes.version else None
        if changed is None and len(eligible.rows) <= _FEW_NODES:
            self._totals, changed = None, eligible.rows.tolist()
        elif changed is not None and 1 < len(changed) <= _MOST_DEDUPLICATED:
            changed = list(set(changed))
        if changed is not None and len(changed) <= _MOST_SINGLY and self._elementwise:
            for row in changed:
                self._judge_one(row)
        elif changed is None or len(changed) > len(eligible.rows) // 2:
            self._totals = self._judge_all()
        elif changed:
            self._judge_some(changed)
        totals = self._totals
        self._position, self._version = nodes.position, nodes.version
        if not self.reused:
            self.reused = True
            self.forget()
        elif totals is not None and not self.counted:
            budget.spend(self, len(totals))
        return totals

    def best_once(self) -> int | None:
        """The place of the best node or -1, for a first use that keeps no column. None if it cannot say."""
        eligible = self.eligible
        eligible.refresh()
        if self.reused or not eligible.even or (edges := self._runs()) is None:
            return None
        self.reused = True
        rows = eligible.rows[edges[:-1]]
        totals = add_scores(np.zeros(len(rows)), self._scores, self._pod, rows)
        run = totals.argmax()
        if not passes(self.filters, self._pod, rows.item(run)):  # Mostly it does, which spares the others.
            fits = passing(self.filters, self._pod, rows, len(rows))
            run = np.where(fits, totals, UNFIT).argmax()
            if not fits[run]:
                return -1
        return int(edges.item(run))

    def _judge_all(self) -> Floats | None:
        eligible = self.eligible
        if (edges := self._runs()) is None:
            return self._judge(eligible.span if self._elementwise else eligible.rows, eligible.scores)
        totals = self._judge(eligible.rows[edges[:-1]], np.zeros(len(edges) - 1))
        return None if totals is None else totals.repeat(edges[1:] - edges[:-1]) + eligible.scores

    def _runs(self) -> RowArray | None:
        """Where runs of alike nodes start and end, if they are long. Nodes register and fill in order."""
        count = len(self.eligible.rows)
        if not self._by_amounts or count < _WORTH_GROUPING:
            return None
        fingerprints, starts = (
            self._nodes.loads(self.eligible.span).fingerprint,
            np.empty(count + 1, np.bool_),
        )
        np.not_equal(fingerprints[1:], fingerprints[:-1], starts[1:-1])
        starts[0] = starts[-1] = True
        return starts.nonzero()[0] if np.count_nonzero(starts) < count // 3 else None

    def _judge_some(self, changed: list[int]) -> None:
        places = self.eligible.places[changed]
        places = places[places >= 0]
        totals = self._judge(self.eligible.rows[places], self.eligible.scores[places])
        if totals is not None or self._totals is not None:
            self._writable()[places] = UNFIT if totals is None else totals

    def _judge_one(self, row: int) -> None:
        place = self.eligible.places.item(row)
        if place < 0:
            return
        if passes(self.filters, self._pod, row):
            self._writable()[place] = add_scores(
                self.eligible.scores.item(place), self._scores, self._pod, row
            )
        elif self._totals is not None:
            self._totals[place] = UNFIT

    def _judge(self, rows: Rows, base: Floats) -> Floats | None:
        fits = passing(self.filters, self._pod, rows, len(base))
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
            self._totals = np.full(len(self.eligible.rows), UNFIT)
        return self._totals
