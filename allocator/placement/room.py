"""How many copies of a pod there is room for, now or on the empty cluster, by amounts alone."""

from collections.abc import Sequence

import numpy as np

from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.filters.affinity import PodAffinity
from apportion.allocator.placement.search.ranking import UNFIT
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, Ints, RowArray, Rows
from apportion.allocator.placement.state.node import Node
from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.view import View
from apportion.proto.resources.amounts import DEVICE

PLENTY = 2**31
"""Stands for no limit, and leaves sums over all nodes exact."""


def copies(nodes: Nodes, pod: Shape, rows: Rows) -> Ints:
    """For each row. It is an upper bound for a pod that wants part of a GPU, or that other pods keep away."""
    load = nodes.loads(rows)
    room: Ints = np.minimum(load.pod_room, 1 if pod.spec.host_ports else PLENTY)
    for name, units in pod.requests.items():
        np.minimum(room, load.free_of(name) // units, out=room)
    if pod.gpus >= DEVICE:
        np.minimum(room, load.gpu_room // pod.gpus, out=room)
    return room


def copies_without(node: Node, victims: Sequence[Binding], pod: Shape) -> int:
    """The same for one node, if some of its pods were gone."""
    room = node.pod_room + len(victims)
    for name, units in pod.requests.items():
        if room <= 0:
            break
        freed = sum([victim.shape.requests.get(name, 0) for victim in victims])
        room = min(room, (node.free.get(name, 0) + freed) // units)
    return max(room, 0)


def fewest_to_go(node: Node, candidates: Sequence[Binding], pod: Shape) -> int:
    """No fewer of the candidates make room for the pod, if all of them would."""
    count = 1
    for name, units in pod.requests.items():
        if (lacking := units - node.free.get(name, 0)) > 0:
            count = max(count, -(-lacking // max([each.shape.requests.get(name, 0) for each in candidates])))
    return count


def hosts(view: View, pod: Shape) -> RowArray:
    """The rows of the eligible nodes that are large enough."""
    eligible = view.eligible(pod)
    return eligible.rows[copies(view.nodes.emptied(), pod, eligible.span) > 0]


def clearable(view: View, pod: Shape, bias: Floats | None, in_gang: bool = False) -> RowArray:
    """Those of the hosts on which evictions could let the pod in, in the order of the bias."""
    rows = hosts(view, pod)
    if bias is not None:
        rows = rows[bias[rows] != UNFIT]
        rows = rows[np.argsort(-bias[rows], kind="stable")]
    for each in view.search(pod).cluster_filters():
        if in_gang and isinstance(each, PodAffinity):  # It may be tied to a member that is not placed yet.
            continue
        hopeful = np.ones(len(rows), np.bool_)
        for _, clear in each.despite_pods(pod, rows):
            hopeful &= clear
        rows = rows[hopeful]
    return rows


def has_host(view: View, pod: Shape) -> bool:
    rows = view.eligible(pod).rows
    if not len(rows):
        return False
    first = view.nodes[rows[0]]  # Mostly any node will do, and one is quicker to look at than all.
    large_enough = all(first.capacity.get(name, 0) >= units for name, units in pod.requests.items())
    return (large_enough and first.spec.max_pods != 0) or len(hosts(view, pod)) > 0
