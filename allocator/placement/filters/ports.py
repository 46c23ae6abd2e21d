"""Host ports."""

from collections.abc import Hashable

import numpy as np

from apportion.allocator.placement.pieces import Filter, Verdicts
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Rows
from apportion.allocator.placement.state.node import Node
from apportion.proto.messages.pods import HostPort

_EVERY_ADDRESS = "0.0.0.0"


class HostPorts(Filter):
    name = "ports"

    def key(self, pod: Shape) -> Hashable | None:
        return pod.spec.host_ports or None

    def check(self, pod: Shape, rows: Rows) -> Verdicts:
        nodes = self.nodes
        suspects = (
            nodes.with_ports if len(nodes.with_ports) < len(rows) else [nodes[row] for row in rows.tolist()]
        )
        for wanted in pod.spec.host_ports:
            clear = np.ones(len(nodes.by_row), np.bool_)
            clear[[node.row for node in suspects if _in_use(wanted, node)]] = False
            yield f"host port {wanted.port}/{wanted.protocol} is taken", clear[rows]


def _in_use(wanted: HostPort, node: Node) -> bool:
    for used in node.ports:
        same = used.port == wanted.port and used.protocol == wanted.protocol
        if same and (used.ip == wanted.ip or _EVERY_ADDRESS in (used.ip, wanted.ip)):
            return True
    return wanted.port in node.taken_ports
