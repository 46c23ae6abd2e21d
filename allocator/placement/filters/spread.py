"""Topology spread constraints that must be met."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from apportion.allocator.placement.filters.selection import selections
from apportion.allocator.placement.filters.taints import tolerations
from apportion.allocator.placement.news import News
from apportion.allocator.placement.pieces import Filter, Verdicts
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state import State
from apportion.allocator.placement.state.columns import Floats, Mask, RowArray, Rows
from apportion.allocator.placement.state.residents import Match
from apportion.allocator.placement.state.selectors import matches
from apportion.proto.messages.pods import Pod, Spread


class Domains(NamedTuple):
    spread: Spread
    column: RowArray
    """Each node's domain, or 0 if it lacks the label."""
    eligible: Mask
    """By domain: whether it has a node that counts."""
    pods: Floats
    """By domain."""


class Census:
    """Counts the pods of each domain. Which nodes count depends on specs only, and is kept."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._kept: dict[tuple[Shape, Spread], tuple[Mask, Mask]] = {}
        self._version = -1

    def domains(self, pod: Shape, required: bool) -> Iterator[Domains]:
        nodes = self._state.nodes
        if self._version != nodes.version or len(self._kept) > 256:
            self._kept, self._version = {}, nodes.version
        for spread in pod.spec.spread:
            if spread.required != required:
                continue
            codes = nodes.labels.codes(spread.topology_key)
            kept = self._kept.get((pod, spread))
            if kept is None or len(kept[1]) != len(codes.values):
                counted = self._counted(pod.spec, spread)
                kept = self._kept[pod, spread] = counted, codes.totals(counted) > 0
            # Here, unlike in affinity, an empty selector counts no pod.
            match = Match(spread.selector or None, (pod.spec.namespace,))
            pods = self._state.residents.count((match,), with_terminating=False)
            yield Domains(spread, codes.column, kept[1], codes.totals(pods * kept[0]))

    def _counted(self, pod: Pod, spread: Spread) -> Mask:
        nodes = self._state.nodes
        counted = nodes.present.copy()
        for other in pod.spread:
            if other.required == spread.required:
                counted &= nodes.labels.codes(other.topology_key).column != 0
        for _, passes in selections(nodes, pod) if spread.honor_affinity else ():
            counted &= passes
        for _, passes in tolerations(nodes, pod) if spread.honor_taints else ():
            counted &= passes
        return counted


class TopologySpread(Filter):
    name = "spread"
    reads = "cluster"
    elementwise = True

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._census = Census(state)

    def key(self, pod: Shape) -> Hashable | None:
        return (pod.spec.spread and any(spread.required for spread in pod.spec.spread)) or None

    def check(self, pod: Shape, rows: Rows) -> Verdicts:
        for spread, column, eligible, pods in self._census.domains(pod, required=True):
            contenders, domains = pods[eligible], column[rows]
            fewest = contenders.min() if len(contenders) >= spread.min_domains else 0
            itself = spread.selector is not None and matches(spread.selector, pod.spec.labels)
            yield f"no label {spread.topology_key}, which the pod's topology spread needs", domains != 0
            # skew = pods in the domain + the pod itself - pods in the emptiest domain
            within = pods + itself - fewest <= spread.max_skew
            yield f"topology spread by {spread.topology_key} would be too uneven", within[domains]

    def eased(self, pod: Shape, news: News) -> bool:
        return any(
            Match(spread.selector, (pod.spec.namespace,)).covers(group.likeness.namespace, group.labels)
            for spread in pod.spec.spread
            for group in news.arrived | news.left
        )
