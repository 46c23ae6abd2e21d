"""Required pod affinity and anti-affinity: the pod's own, and that of the pods already placed."""

from collections.abc import Hashable

from apportion.allocator.placement.news import News
from apportion.allocator.placement.pieces import Filter, Verdicts
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, Rows
from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.state.residents import Counts, Wish


def nearby(nodes: Nodes, counts: Counts, topology_key: str, rows: Rows) -> Floats:
    """For each row, the sum of `counts` over the nodes that share its value of the label."""
    codes = nodes.labels.codes(topology_key)
    sums: Floats = codes.totals(counts)[codes.column[rows]]
    return sums


class PodAffinity(Filter):
    name = "pod_affinity"
    reads = "cluster"
    elementwise = True

    def key(self, pod: Shape) -> Hashable | None:
        wishes = pod.likeness.wishes
        return bool((wishes and any(not wish.weight for wish in wishes)) or self._shunning(pod)) or None

    def check(self, pod: Shape, rows: Rows) -> Verdicts:
        residents = self.state.residents
        required = [wish for wish in pod.likeness.wishes if not wish.weight]
        if near := [wish for wish in required if wish.near]:
            yield from self._check_near(pod, near, rows)
        for wish in required:
            if not wish.near:
                others = nearby(self.nodes, residents.count((wish.match,)), wish.topology_key, rows)
                yield f"the pod's anti-affinity by {wish.topology_key}", others == 0
        for wish in self._shunning(pod):
            others = nearby(self.nodes, residents.count_wishing(wish), wish.topology_key, rows)
            yield f"a placed pod's anti-affinity by {wish.topology_key}", others == 0

    def eased(self, pod: Shape, news: News) -> bool:
        spec, required = pod.spec, [wish for wish in pod.likeness.wishes if not wish.weight]
        for group in news.left:
            shunned = (wish for wish in group.likeness.wishes if not (wish.near or wish.weight))
            if any(wish.match.covers(spec.namespace, spec.labels) for wish in shunned):
                return True
        return any(
            wish.match.covers(group.likeness.namespace, group.labels)
            for wish in required
            for group in (news.arrived | news.left if wish.near else news.left)
        )

    def _check_near(self, pod: Shape, wishes: list[Wish], rows: Rows) -> Verdicts:
        # One placed pod must match all of the terms.
        partners = self.state.residents.count(tuple(wish.match for wish in wishes))
        topologies = {wish.topology_key: self.nodes.labels.codes(wish.topology_key) for wish in wishes}
        totals = {key: codes.totals(partners) for key, codes in topologies.items()}
        # The first of a group that wants to be near its own kind may go anywhere.
        first = not any(sums.any() for sums in totals.values()) and all(
            wish.match.covers(pod.spec.namespace, pod.spec.labels) for wish in wishes
        )
        for key, codes in topologies.items():
            domains = codes.column[rows]
            yield f"no label {key}, which the pod's affinity needs", domains != 0
            if not first:
                yield f"the pod's affinity by {key}", totals[key][domains] > 0

    def _shunning(self, pod: Shape) -> list[Wish]:
        return [
            wish for wish in self.state.residents.wishes_about(pod.spec) if not (wish.near or wish.weight)
        ]
