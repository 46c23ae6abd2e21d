"""Scores by where other pods are. They are scaled over the nodes that fit."""

import math
from collections.abc import Hashable

import numpy as np

from apportion.allocator.placement.filters.affinity import nearby
from apportion.allocator.placement.filters.spread import Census
from apportion.allocator.placement.pieces import Score
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state import State
from apportion.allocator.placement.state.columns import Floats, Rows
from apportion.allocator.placement.state.residents import Wish


class PreferredPods(Score):
    """The pod's preferred affinities, and those of placed pods that concern it."""

    name = "pod_affinity"
    reads = "cluster"

    def key(self, pod: Shape) -> Hashable | None:
        wishes = pod.likeness.wishes
        return bool((wishes and any(wish.weight for wish in wishes)) or self._others(pod)) or None

    def score(self, pod: Shape, rows: Rows) -> Floats:
        residents = self.state.residents
        wishes = [(wish, residents.count((wish.match,))) for wish in pod.likeness.wishes if wish.weight]
        wishes += [(wish, residents.count_wishing(wish)) for wish in self._others(pod)]
        pull = np.zeros(len(rows))
        for wish, counts in wishes:
            # As in kube-scheduler, a placed pod's required affinity pulls with a weight of 1.
            weight = max(wish.weight, 1) if wish.near else -wish.weight
            pull += weight * nearby(self.nodes, counts, wish.topology_key, rows)
        scaled: Floats = (pull - pull.min()) * 100 / max(pull.max() - pull.min(), 1)
        return scaled

    def _others(self, pod: Shape) -> list[Wish]:
        return [wish for wish in self.state.residents.wishes_about(pod.spec) if wish.near or wish.weight]


class PreferredSpread(Score):
    name = "spread"
    reads = "cluster"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._census = Census(state)

    def key(self, pod: Shape) -> Hashable | None:
        return (pod.spec.spread and any(not spread.required for spread in pod.spec.spread)) or None

    def score(self, pod: Shape, rows: Rows) -> Floats:
        crowding, labelled = np.zeros(len(rows)), np.ones(len(rows), np.bool_)
        for spread, column, eligible, pods in self._census.domains(pod, required=False):
            domains = column[rows]
            labelled &= domains != 0
            # Among many domains, one pod more stands out more. A wide `max_skew` flattens the differences.
            crowding += pods[domains] * math.log(np.count_nonzero(eligible) + 2) + (spread.max_skew - 1)
        if not labelled.any():
            return np.zeros(len(rows))
        least, most = crowding[labelled].min(), crowding[labelled].max()
        return np.where(labelled, 100 - (crowding - least) * 100 / (most or 1), 0)
