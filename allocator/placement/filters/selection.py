"""Pods that can go anywhere at all, nodes that take them, and those that a pod picks by name or label."""

from collections.abc import Hashable, Iterator

from apportion.allocator.placement.plugins import Checks, Filter
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Mask, Rows
from apportion.allocator.placement.state.nodes import Nodes
from apportion.proto.messages.pod_specs import NodeTerm, Pod, Requirement


class Schedulable(Filter):
    name = "unschedulable"
    reads = "spec"

    def key(self, pod: Shape) -> Hashable | None:
        return pod.spec.defect or None

    def check(self, pod: Shape, rows: Rows) -> Checks:
        yield f"the pod {pod.spec.defect}", False


class SameCluster(Filter):
    name = "external"
    reads = "spec"

    def key(self, pod: Shape) -> Hashable:
        return pod.spec.external

    def check(self, pod: Shape, rows: Rows) -> Checks:
        reason = "is no Kubernetes node" if pod.spec.external else "belongs to Kubernetes"
        yield reason, self.nodes.external[rows] == pod.spec.external


class Active(Filter):
    name = "inactive"
    reads = "spec"

    def key(self, pod: Shape) -> Hashable:
        return ()

    def check(self, pod: Shape, rows: Rows) -> Checks:
        yield "disconnected, deactivated or not on the allow list", self.nodes.active[rows]


class NodeSelection(Filter):
    name = "node_affinity"
    reads = "spec"

    def key(self, pod: Shape) -> Hashable | None:
        spec = pod.spec
        if spec.node or spec.node_selector or spec.node_affinity:
            return spec.node, tuple(spec.node_selector.items()), spec.node_affinity
        return None

    def check(self, pod: Shape, rows: Rows) -> Checks:
        if pod.spec.node:
            named = NodeTerm(fields=(Requirement("metadata.name", "In", (pod.spec.node,)),))
            yield "not the node that the pod names", self.nodes.labels.matching([named])[rows]
        for reason, selected in selections(self.nodes, pod.spec):
            yield reason, selected[rows]


def selections(nodes: Nodes, pod: Pod) -> Iterator[tuple[str, Mask]]:
    for key, value in pod.node_selector.items():
        labelled = nodes.labels.codes(key).where(Requirement(key, "In", (value,)))
        yield f"no label {key}={value}, which the node selector asks for", labelled
    if required := [term for term in pod.node_affinity if not term.weight]:
        yield "no match for the pod's node affinity", nodes.labels.matching(required)
