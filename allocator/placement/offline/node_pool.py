"""Copies of one node, each with its DaemonSet pods."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from msgspec.structs import replace

from apportion.allocator.placement.placer import Placer
from apportion.proto.errors import Refusal
from apportion.proto.kube import Manifests
from apportion.proto.kube.workloads.daemon_sets import daemon_pods
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pod_specs import HOSTNAME_LABEL, Pod

# Controllers put these on a node for its present state, which a new one would not share.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
)


class NodePool:
    """The copies are called NAME-1 and so on, passing over the names that the cluster has."""

    def __init__(self, given: Manifests, cluster: Manifests, new_daemon_sets: Sequence[Pod]) -> None:
        if len(given.nodes) != 1:
            raise Refusal(f"--add-nodes: the file must hold one Node, not {len(given.nodes)}")
        node, known = given.nodes[0], {each.id: each for each in cluster.nodes}
        self.template = replace(
            node,
            cordoned=False,
            taints=tuple(each for each in node.taints if not each.key.startswith(_PASSING_TAINTS)),
            images={},
            volume_limits=node.volume_limits or known.get(node.id, node).volume_limits,
        )
        templates = (
            *_daemon_sets_of(cluster.pods),
            *cluster.daemon_sets,
            *given.daemon_sets,
            *new_daemon_sets,
        )
        latest = {(each.namespace, each.controller): replace(each, policy="") for each in templates}
        self._daemon_sets = sorted(latest.values(), key=lambda each: -each.priority)
        self._names: list[str] = []
        self._unused_names = (name for n in count(1) if (name := f"{node.id}-{n}") not in known)

    def add(self, placer: Placer, indices: Iterable[int]) -> None:
        for index in indices:
            node = self.node(index)
            placer.add_node(node)
            for pod in daemon_pods(self._daemon_sets, [node]):
                # Without its tie to the node, it has the same shape on every copy.
                shape = placer.shape(replace(pod, node_affinity=()))
                if placer.fits(shape, node.id):
                    placer.bind(shape, node.id, owner=pod)

    def node(self, index: int) -> AgentSpec:
        while index >= len(self._names):
            self._names.append(next(self._unused_names))
        name = self._names[index]
        return replace(self.template, id=name, labels=self.template.labels | {HOSTNAME_LABEL: name})


def _daemon_sets_of(pods: Iterable[Pod]) -> Iterator[Pod]:
    """Templates for a dump that has DaemonSets' pods but not the DaemonSets."""
    examples = {
        (pod.namespace, pod.controller): pod for pod in pods if pod.controller.startswith("DaemonSet/")
    }
    for pod in examples.values():
        terms = (replace(term, fields=()) for term in pod.node_affinity if term.labels)
        yield replace(pod, name=pod.controller.partition("/")[2], node="", node_affinity=tuple(terms))
