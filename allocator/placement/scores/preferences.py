"""Scores by a node's labels and taints. They are scaled over all nodes, so that they can be kept."""

from collections.abc import Hashable

import numpy as np

from apportion.allocator.placement.pieces import Score
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, Rows
from apportion.allocator.placement.state.selectors import untolerated


class PreferredNodes(Score):
    name = "node_affinity"
    reads = "spec"

    def key(self, pod: Shape) -> Hashable | None:
        terms = pod.spec.node_affinity
        return (terms and tuple(term for term in terms if term.weight)) or None

    def score(self, pod: Shape, rows: Rows) -> Floats:
        weights = np.zeros(len(self.nodes.by_row))
        for term in pod.spec.node_affinity:
            weights += term.weight * (self.nodes.labels.matching([term]) & self.nodes.present)
        return _out_of_100(weights, rows)


class FewestTaints(Score):
    name = "taints"
    reads = "spec"

    def key(self, pod: Shape) -> Hashable:
        return pod.spec.tolerations

    def score(self, pod: Shape, rows: Rows) -> Floats:
        column, taints_by_code = self.nodes.labels.taints()
        counts = [
            sum(taint.effect == "PreferNoSchedule" for taint in untolerated(taints, pod.spec.tolerations))
            for taints in taints_by_code
        ]
        return 100 - _out_of_100(np.array(counts, np.float64)[column], rows)


def _out_of_100(column: Floats, rows: Rows) -> Floats:
    scaled: Floats = column[rows] * 100 / column.max(initial=1)
    return scaled
