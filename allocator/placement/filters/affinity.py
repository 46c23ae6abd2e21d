"""Required pod affinity and anti-affinity: the pod's own, and that of the pods already placed."""

from collections.abc import Hashable

from apportion.allocator.placement.events import ClusterEvents
from apportion.allocator.placement.plugins import Checks, Filter
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, Rows
from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.terms import Term


def nearby(nodes: Nodes, counts: Floats, topology_key: str, rows: Rows) -> Floats:
    """For each row, the sum of `counts` over the nodes that share its value of the label."""
    codes = nodes.labels.codes(topology_key)
    sums: Floats
    if codes.singletons is None:
        sums = codes.totals(counts).take(codes.column[rows])
    else:
        sums = counts[rows] * codes.singletons[rows]
    return sums


class PodAffinity(Filter):
    name = "pod_affinity"
    reads = "cluster"
    elementwise = True

    def key(self, pod: Shape) -> Hashable | None:
        terms = pod.traits.terms
        return bool((terms and any(not term.weight for term in terms)) or self._barring(pod)) or None

    def check(self, pod: Shape, rows: Rows) -> Checks:
        pods = self.state.pods
        yield from self.despite_pods(pod, rows)
        for term in pod.traits.terms:
            if term.bars:
                others = nearby(self.nodes, pods.count((term.pods,)), term.topology_key, rows)
                yield f"the pod's anti-affinity by {term.topology_key}", others == 0
        for term in self._barring(pod):
            others = nearby(self.nodes, pods.count_with(term), term.topology_key, rows)
            yield f"a placed pod's anti-affinity by {term.topology_key}", others == 0

    def despite_pods(self, pod: Shape, rows: Rows) -> Checks:
        terms = [term for term in pod.traits.terms if term.ties]
        if not terms:
            return
        # One placed pod must match all of the terms.
        partners = self.state.pods.count(tuple(term.pods for term in terms))
        topologies = {term.topology_key: self.nodes.labels.codes(term.topology_key) for term in terms}
        totals = {key: codes.totals(partners) for key, codes in topologies.items()}
        # The first of a group that wants to be near its own kind may go anywhere.
        first = not any(sums.any() for sums in totals.values()) and all(
            self.state.covers(term.pods, pod.traits) for term in terms
        )
        for key, codes in topologies.items():
            domains = codes.column[rows]
            yield f"no label {key}, which the pod's affinity needs", domains != 0
            if not first:
                yield f"the pod's affinity by {key}", totals[key][domains] > 0

    def eased(self, pod: Shape, events: ClusterEvents) -> bool:
        covers = self.state.covers
        if any(covers(term.pods, pod.traits) for left in events.left for term in left.terms if term.bars):
            return True
        return any(
            covers(term.pods, traits)
            for term in pod.traits.terms
            if not term.weight
            for traits in (events.arrived | events.left if term.attracts else events.left)
        )

    def _barring(self, pod: Shape) -> list[Term]:
        """The placed pods' terms that keep this pod away."""
        terms = self.state.pods.terms_about(pod.spec)
        return terms and [term for term in terms if term.bars]
