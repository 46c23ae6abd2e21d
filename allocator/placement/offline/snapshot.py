"""A dump of a cluster in a placer, and how much of a cluster is in use."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.placer import Placer
from apportion.proto.kube import Manifests
from apportion.proto.messages.pod_specs import Pod
from apportion.proto.resources.amounts import Quantities

Track = Callable[[Sequence[Any], str], Iterable[Any]]
"""Yields the items of a long job, and may show how far it has come under this title."""
_NOT_STARTED = 1e18


def untracked(items: Sequence[Any], _title: str) -> Iterable[Any]:
    return items


class Snapshot:
    """Only pods that name a node hold anything. The `owner` of each one's binding is the pod."""

    def __init__(self, placer: Placer, cluster: Manifests, track: Track = untracked) -> None:
        self.placer, self.cluster = placer, cluster
        self.running: dict[str, Binding] = {}
        self.warnings: list[str] = []
        for node in cluster.nodes:
            placer.add_node(node)
        placer.add_objects(cluster.objects)
        placer.add_storage(cluster.storage, bind=False)
        names = {node.id for node in cluster.nodes}
        for pod in track([pod for pod in cluster.pods if pod.node], "Loading"):
            if pod.node in names:
                self._bind(pod)
            else:
                self.warnings.append(f"pod {pod.id} is left out: its node, {pod.node}, is not in the cluster")

    def pending(self) -> list[Pod]:
        """The oldest first, as in kube-scheduler's queue."""
        cluster = self.cluster
        waiting = (pod for pod in cluster.pods if not pod.node and pod.id not in cluster.terminating)
        return sorted(waiting, key=lambda pod: cluster.created.get(pod.id, ""))

    def _bind(self, pod: Pod) -> None:
        shape, pod_id = self.placer.shape(replace(pod, node="", policy="")), pod.id
        self.placer.submitted(shape)
        self.running[pod_id] = self.placer.bind(
            shape,
            pod.node,
            terminating=pod_id in self.cluster.terminating,
            started=_NOT_STARTED if pod.start_time is None else pod.start_time,
            owner=pod,
        )


class Use(NamedTuple):
    nodes: int
    pods: int
    requested: Quantities
    capacity: Quantities

    @staticmethod
    def of(placer: Placer) -> "Use":
        nodes = [placer.state.nodes.named(name) for name in placer.state.nodes.rows]
        requested, capacity = Counter[str](), Counter[str]()
        for node in nodes:
            capacity.update(node.capacity)
            requested.update({name: units - node.free[name] for name, units in node.capacity.items()})
        return Use(len(nodes), sum(len(node.bindings) for node in nodes), requested, capacity)
