"""Choosing a node for one shape: its cached ranking, then the plugins that read the whole cluster."""

from collections.abc import Iterator, Sequence

import numpy as np

from apportion.allocator.placement.plugins import Filter
from apportion.allocator.placement.search.budget import CacheBudget
from apportion.allocator.placement.search.ranking import UNFIT, Ranking
from apportion.allocator.placement.search.stages import Stage, Weighted, add_scores, passes, passing
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.state.columns import Floats, Mask, RowArray
from apportion.allocator.placement.state.node import Node
from apportion.proto.resources.amounts import DEVICE

_MOST_OBJECTED = 100


class Search:
    """A `bias` is a column that is added to the scores. Where it is `UNFIT`, the node is not considered."""

    __slots__ = (
        "_budget", "_elementwise", "_filters", "_objectors", "_pod", "_scores", "_state", "_version",
        "ranking", "stage",
    )  # fmt: skip

    def __init__(self, state: State, budget: CacheBudget, pod: Shape, ranking: Ranking, stage: Stage) -> None:
        self._state, self._budget, self._pod = state, budget, pod
        self.ranking, self.stage = ranking, stage
        self._filters: Sequence[Filter] = ()
        self._objectors: Sequence[Filter] = ()
        self._scores: Weighted = ()
        self._elementwise = False
        self._version = -1

    def best(self, bias: Floats | None = None) -> Node | None:
        filters, nodes, eligible = self.cluster_filters(), self._state.nodes, self.ranking.eligible
        by_ranking_alone = bias is None and not (self.ranking.reused or filters or self._scores)
        if by_ranking_alone and (first := self.ranking.best_once()) is not None:
            return None if first < 0 else nodes[eligible.rows.item(first)]
        row = self._top(self.totals(bias)) if self._scores else self._top_passing(self._biased(bias))
        if row < 0:
            return None
        node = nodes[row]
        return node if not self._objectors or self._unopposed(node) else next(self.ranked(bias), None)

    def ranked(self, bias: Floats | None = None) -> Iterator[Node]:
        """Every node that fits, best first. Nothing may change while this is read."""
        rows, totals = self.candidates(bias)
        nodes = self._state.nodes.at(rows[np.argsort(-totals, kind="stable")])
        return filter(self._unopposed, nodes) if self._objectors else iter(nodes)

    def allows(self, row: int) -> bool:
        eligible, filters = self.ranking.eligible, (*self.ranking.filters, *self.cluster_filters())
        eligible.refresh()
        if eligible.places[row] < 0:
            return False
        return passes(filters, self._pod, row) and self._unopposed(self._state.nodes[row])

    def candidates(self, bias: Floats | None = None) -> tuple[RowArray, Floats]:
        """The rows that pass every check, and their scores. A filter may still object to some."""
        return self._fitting(self.totals(bias))

    def feasible(self) -> RowArray:
        """The rows that fit, unscored and in ascending order."""
        rows = self._fitting(self._filtered(self._biased(None)))[0]
        return rows[self._unopposed_rows(rows)] if self._objectors else rows

    def with_room(self) -> RowArray:
        """The rows that pass every filter but those that read other nodes or storage."""
        return self._fitting(self.ranking.totals(self._budget))[0]

    def by_sums_alone(self) -> bool:
        """Whether the pod fits on any eligible node where the amounts that it asks for are free."""
        only_room = len(self.ranking.filters) == 1
        return only_room and not self.cluster_filters() and not 0 < self._pod.gpus < DEVICE

    def cluster_filters(self) -> Sequence[Filter]:
        """Those that apply now, which also depends on the nodes and on the pods already placed."""
        state = self._state
        version = state.nodes.version + state.pods.version + state.objects.version
        if self._version != version:
            self._filters, self._scores, _, _ = self.stage.applying(self.stage.keys(self._pod))
            self._elementwise = False not in [each.elementwise for each in self._filters]
            self._objectors = self._filters and [each for each in self._filters if each.may_object(self._pod)]
            self._version = version
            if self._filters:
                self._pod.dependent = True
        return self._filters

    def totals(self, bias: Floats | None = None) -> Floats | None:
        """The scores of the eligible rows, with `UNFIT` where a check refuses. It may be None if all do."""
        totals = self._filtered(self._biased(bias))
        return self._scored(totals) if self._scores and totals is not None else totals

    def _biased(self, bias: Floats | None) -> Floats | None:
        totals = self.ranking.totals(self._budget)
        return totals if totals is None or bias is None else totals + bias[self.ranking.eligible.span]

    def _filtered(self, totals: Floats | None) -> Floats | None:
        filters, eligible = self.cluster_filters(), self.ranking.eligible
        if totals is None or not filters:
            return totals
        rows = eligible.span if self._elementwise else eligible.rows
        return np.where(passing(filters, self._pod, rows, len(totals)), totals, UNFIT)

    def _top(self, totals: Floats | None) -> int:
        """The row with the highest total, or -1 if none fits."""
        if totals is None or totals.item(place := totals.argmax()) == UNFIT:
            return -1
        return self.ranking.eligible.rows.item(place)

    def _top_passing(self, totals: Floats | None) -> int:
        """The best row mostly passes the cluster filters too, and then no other need be asked about."""
        row = self._top(totals)
        if row < 0 or not self._filters or (self._elementwise and passes(self._filters, self._pod, row)):
            return row
        return self._top(self._filtered(totals))

    def _scored(self, totals: Floats) -> Floats | None:
        """These scores are asked about just the nodes that fit, since they are scaled over those."""
        rows, fits = self.ranking.eligible.rows, totals != UNFIT
        fitting = np.count_nonzero(fits)
        if self._objectors and fitting <= _MOST_OBJECTED:  # Among many, it would take too long.
            fits[fits] = self._unopposed_rows(rows[fits])
            fitting = np.count_nonzero(fits)
        if not fitting:
            return None
        scored: Floats
        if fitting == len(rows):
            scored = add_scores(totals, self._scores, self._pod, rows)
        else:
            scored = np.full(len(rows), UNFIT)
            scored[fits] = add_scores(totals[fits], self._scores, self._pod, rows[fits])
        return scored

    def _fitting(self, totals: Floats | None) -> tuple[RowArray, Floats]:
        rows = self.ranking.eligible.rows
        if totals is None:
            return rows[:0], np.zeros(0)
        places = (totals != UNFIT).nonzero()[0]
        return rows[places], totals[places]

    def _unopposed(self, node: Node) -> bool:
        return not any(each.objection(self._pod, node) for each in self._objectors)

    def _unopposed_rows(self, rows: RowArray) -> Mask:
        return np.array([self._unopposed(self._state.nodes[row]) for row in rows.tolist()], np.bool_)
