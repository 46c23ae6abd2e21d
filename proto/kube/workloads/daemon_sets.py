"""The pods of DaemonSets, which depend on what nodes there are."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pod_specs import NodeTerm, Pod, Requirement, Toleration
from apportion.proto.selectors import node_matches, untolerated

_PREFIX = "node.kubernetes.io/"
_TOLERATED = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")


def with_daemon_tolerations(template: Pod, host_network: bool) -> Pod:
    states = (*_TOLERATED, *["network-unavailable"] * host_network)
    added = (Toleration(_PREFIX + state, effect="NoSchedule") for state in states)
    return replace(template, tolerations=(*template.tolerations, *added))


def daemon_pods(templates: Iterable[Pod], nodes: Iterable[AgentSpec]) -> Iterator[Pod]:
    """One of each for every node that it selects and tolerates, called NAME-NODE, and tied to that node."""
    for node in nodes:
        barring = [taint for taint in node.taints if taint.effect != "PreferNoSchedule"]
        pin = NodeTerm(fields=(Requirement("metadata.name", "In", (node.id,)),))
        for template in templates:
            if node_matches(template, node) and not untolerated(barring, template.tolerations):
                yield replace(template, name=f"{template.name}-{node.id}", node="", node_affinity=(pin,))
