"""Scores by where other pods are. As in kube-scheduler, they are whole and scaled over the nodes that fit."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from apportion.allocator.placement.filters.affinity import nearby
from apportion.allocator.placement.filters.spread import SpreadPlugin
from apportion.allocator.placement.plugins import Score
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, RowArray, Rows
from apportion.allocator.placement.terms import Term
from apportion.proto.messages.pod_specs import HOSTNAME_LABEL, Spread

_DEFAULT_SKEWS = {HOSTNAME_LABEL: 3, "topology.kubernetes.io/zone": 5}


class PreferredPods(Score):
    """The pod's preferred affinities, and those of placed pods that concern it."""

    name = "pod_affinity"
    reads = "cluster"

    def key(self, pod: Shape) -> Hashable | None:
        terms = pod.traits.terms
        return bool((terms and any(term.weight for term in terms)) or self._others(pod)) or None

    def score(self, pod: Shape, rows: Rows) -> Floats:
        pods = self.state.pods
        terms = [(term, pods.count((term.pods,))) for term in pod.traits.terms if term.weight]
        terms += [(term, pods.count_with(term)) for term in self._others(pod)]
        pull = np.zeros(len(rows))
        for term, counts in terms:
            # A placed pod's required affinity pulls with a weight of 1.
            weight = max(term.weight, 1) if term.attracts else -term.weight
            pull += weight * term.repeats * nearby(self.nodes, counts, term.topology_key, rows)
        pull -= pull.min()
        scaled: Floats = np.floor(100 * (pull / pull.max(initial=1)))
        return scaled

    def _others(self, pod: Shape) -> list[Term]:
        terms = self.state.pods.terms_about(pod.spec)
        return terms and [term for term in terms if not term.bars]


class PreferredSpread(SpreadPlugin, Score):
    """The pod's `ScheduleAnyway` constraints. A node that lacks one of their labels gets nothing."""

    name = "spread"

    def key(self, pod: Shape) -> Hashable | None:
        return (pod.spec.spread and any(not spread.required for spread in pod.spec.spread)) or None

    def score(self, pod: Shape, rows: Rows) -> Floats:
        spreads, labels = [each for each in pod.spec.spread if not each.required], self.nodes.labels
        labelled = np.logical_and.reduce(
            [labels.codes(each.topology_key).column[rows] != 0 for each in spreads]
        )
        points = np.zeros(len(rows))
        if labelled.any():
            points[labelled] = self._points(pod, spreads, rows[labelled])
        return points

    def _points(self, pod: Shape, spreads: Sequence[Spread], rows: RowArray) -> Floats:
        crowding = np.floor(sum(self._crowding(pod, spread, rows) for spread in spreads) + 0.5)
        least, most = crowding.min(), crowding.max()
        return np.floor((most + least - crowding) * 100 / most) if most else np.full(len(rows), 100.0)

    def _crowding(self, pod: Shape, spread: Spread, rows: RowArray) -> Floats:
        """Among many domains, one pod more stands out more. A wide `max_skew` flattens the differences."""
        domains = self.nodes.labels.codes(spread.topology_key).column[rows]
        crowding: Floats
        if spread.topology_key == HOSTNAME_LABEL:
            crowding = self.pods_by_row(pod, spread)[rows] * math.log(len(rows) + 2) + (spread.max_skew - 1)
            crowding[domains == 0] = 0
            return crowding
        weight = math.log(np.count_nonzero(np.bincount(domains)) + 2)
        crowding = self.pods_by_domain(pod, spread)[0] * weight + (spread.max_skew - 1)
        crowding[0] = 0
        return crowding.take(domains)


class DefaultSpread(PreferredSpread):
    """Also spreads a pod without constraints from the others of its Services and its controller."""

    name = "spread"

    def key(self, pod: Shape) -> Hashable | None:
        return super().key(pod) if pod.spec.spread else self.state.objects.siblings(pod.spec) or None

    def score(self, pod: Shape, rows: Rows) -> Floats:
        if pod.spec.spread:
            return super().score(pod, rows)
        siblings = self.state.objects.siblings(pod.spec)
        return self._points(
            pod, [Spread(key, siblings, skew, False) for key, skew in _DEFAULT_SKEWS.items()], rows
        )
