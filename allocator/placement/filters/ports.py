"""Host ports."""

from collections.abc import Hashable

import numpy as np

from apportion.allocator.placement.plugins import Checks, Filter
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Rows
from apportion.allocator.placement.state.node import Node
from apportion.proto.messages.pod_specs import HostPort

_EVERY_ADDRESS = "0.0.0.0"


class HostPorts(Filter):
    name = "ports"

    def key(self, pod: Shape) -> Hashable | None:
        return pod.spec.host_ports or None

    def check(self, pod: Shape, rows: Rows) -> Checks:
        nodes = self.nodes
        suspects = nodes.with_ports if len(nodes.with_ports) < len(rows) else rows.tolist()
        for wanted in pod.spec.host_ports:
            clear = np.ones(len(nodes.by_row), np.bool_)
            clear[[row for row in suspects if _in_use(wanted, nodes[row])]] = False
            yield f"host port {wanted.port}/{wanted.protocol} is taken", clear[rows]


def clash(one: HostPort, other: HostPort) -> bool:
    same = one.port == other.port and one.protocol == other.protocol
    return same and (one.ip == other.ip or _EVERY_ADDRESS in (one.ip, other.ip))


def _in_use(wanted: HostPort, node: Node) -> bool:
    for used in node.ports:
        if used.port == wanted.port and clash(used, wanted):
            return True
    return wanted.port in node.taken_ports
