"""Scores by a node's labels and taints, as whole percentages of the highest among the nodes that fit."""

from collections.abc import Hashable

import numpy as np

from apportion.allocator.placement.scores.kept import KeptColumns
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, Rows
from apportion.proto.selectors import untolerated


class PreferredNodes(KeptColumns):
    name = "node_affinity"

    def key(self, pod: Shape) -> Hashable | None:
        terms = pod.spec.node_affinity
        return (terms and any(term.weight for term in terms)) or None

    def score(self, pod: Shape, rows: Rows) -> Floats:
        return _percentages(self.column(pod, pod.spec.node_affinity)[rows])

    def measure(self, pod: Shape) -> Floats:
        weights = np.zeros(len(self.nodes.by_row))
        for term in pod.spec.node_affinity:
            weights += term.weight * self.nodes.labels.matching([term])
        return weights


class FewestTaints(KeptColumns):
    name = "taints"

    def key(self, pod: Shape) -> Hashable | None:
        return (self.nodes.with_soft_taints and self.column(pod, pod.spec.tolerations).any()) or None

    def neutral(self, pod: Shape) -> float:
        return 100

    def score(self, pod: Shape, rows: Rows) -> Floats:
        return 100 - _percentages(self.column(pod, pod.spec.tolerations)[rows])

    def measure(self, pod: Shape) -> Floats:
        column, taints_by_code = self.nodes.labels.taints()
        counts = [
            sum(taint.effect == "PreferNoSchedule" for taint in untolerated(taints, pod.spec.tolerations))
            for taints in taints_by_code
        ]
        return np.array(counts, np.float64)[column]


def _percentages(measures: Floats) -> Floats:
    scaled: Floats = np.floor(measures * 100 / measures.max(initial=1))
    return scaled
