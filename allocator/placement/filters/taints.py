"""Cordons and taints."""

from collections.abc import Hashable, Iterator

import numpy as np

from apportion.allocator.placement.plugins import Checks, Filter
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Mask, Rows
from apportion.allocator.placement.state.nodes import Nodes
from apportion.proto.messages.agents import Taint
from apportion.proto.messages.pod_specs import Pod
from apportion.proto.selectors import untolerated

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_MOST_NAMED = 16


class Taints(Filter):
    name = "taints"
    reads = "spec"

    def key(self, pod: Shape) -> Hashable:
        return pod.spec.tolerations

    def check(self, pod: Shape, rows: Rows) -> Checks:
        if untolerated([_CORDON], pod.spec.tolerations):
            yield "cordoned", ~self.nodes.cordoned[rows]
        for reason, clear in tolerations(self.nodes, pod.spec):
            yield reason, clear[rows]


def tolerations(nodes: Nodes, pod: Pod) -> Iterator[tuple[str, Mask]]:
    column, taints_by_code = nodes.labels.taints()
    codes_by_reason: dict[str, list[int]] = {}
    for code, taints in enumerate(taints_by_code):
        if barring := [
            each for each in untolerated(taints, pod.tolerations) if each.effect != "PreferNoSchedule"
        ]:
            taint = barring[0]
            reason = f"untolerated taint {taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"
            named = reason in codes_by_reason or len(codes_by_reason) < _MOST_NAMED
            codes_by_reason.setdefault(reason if named else "another untolerated taint", []).append(code)
    for reason, codes in codes_by_reason.items():
        clear = np.ones(len(taints_by_code), np.bool_)
        clear[codes] = False
        yield reason, clear[column]
