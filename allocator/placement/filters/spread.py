"""Topology spread constraints that must be met."""

from collections.abc import Hashable
from typing import Self

import numpy as np

from apportion.allocator.placement.events import ClusterEvents
from apportion.allocator.placement.filters.selection import selections
from apportion.allocator.placement.filters.taints import tolerations
from apportion.allocator.placement.plugins import Checks, Filter, Plugin
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.state.columns import Floats, Mask, Rows
from apportion.allocator.placement.terms import PodSet
from apportion.proto.messages.pod_specs import Pod, Spread
from apportion.proto.selectors import matches

_MOST_KEPT = 256


class SpreadPlugin(Plugin):
    """Counts the pods of each domain. Which nodes count depends on specs only, and is kept."""

    reads = "cluster"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._kept: dict[tuple[Shape, Spread], tuple[Floats, Mask]] = {}
        self._version = -1

    def for_overlay(self, state: State) -> Self:
        twin = super().for_overlay(state)
        twin._kept = self._kept.copy()
        return twin

    def pods_by_row(self, pod: Shape, spread: Spread) -> Floats:
        # Here, unlike in affinity, an empty selector counts no pod.
        counted = PodSet(spread.selector or None, (pod.spec.namespace,))
        return self.state.pods.count((counted,), with_terminating=False)

    def pods_by_domain(self, pod: Shape, spread: Spread) -> tuple[Floats, Mask]:
        """With whether each domain has a node that counts."""
        codes = self.nodes.labels.codes(spread.topology_key)
        if self._version != self.nodes.version or len(self._kept) > _MOST_KEPT:
            self._kept, self._version = {}, self.nodes.version
        kept = self._kept.get((pod, spread))
        if kept is None or len(kept[1]) != len(codes.values):
            counted = self._counted(pod.spec, spread)
            kept = self._kept[pod, spread] = counted.astype(np.float64), codes.totals(counted) > 0
        return codes.totals(self.pods_by_row(pod, spread) * kept[0]), kept[1]

    def _counted(self, pod: Pod, spread: Spread) -> Mask:
        nodes = self.nodes
        counted: Mask = nodes.present.copy()
        for other in pod.spread:
            if other.required == spread.required:
                counted &= nodes.labels.codes(other.topology_key).column != 0
        for _, passes in selections(nodes, pod) if spread.honor_affinity else ():
            counted &= passes
        for _, passes in tolerations(nodes, pod) if spread.honor_taints else ():
            counted &= passes
        return counted


class TopologySpread(SpreadPlugin, Filter):
    name = "spread"
    elementwise = True

    def key(self, pod: Shape) -> Hashable | None:
        return (pod.spec.spread and any(spread.required for spread in pod.spec.spread)) or None

    def check(self, pod: Shape, rows: Rows) -> Checks:
        for spread in pod.spec.spread:
            if not spread.required:
                continue
            pods, counting = self.pods_by_domain(pod, spread)
            contenders, domains = pods[counting], self.nodes.labels.codes(spread.topology_key).column[rows]
            fewest = contenders.min() if len(contenders) >= spread.min_domains else 0
            itself = spread.selector is not None and matches(spread.selector, pod.spec.labels)
            yield f"no label {spread.topology_key}, which the pod's topology spread needs", domains != 0
            # skew = pods in the domain + the pod itself - pods in the emptiest domain
            within = pods + itself - fewest <= spread.max_skew
            yield f"topology spread by {spread.topology_key} would be too uneven", within.take(domains)

    def eased(self, pod: Shape, events: ClusterEvents) -> bool:
        return any(
            self.state.covers(PodSet(spread.selector, (pod.spec.namespace,)), traits)
            for spread in pod.spec.spread
            for traits in events.arrived | events.left
        )
