"""Pods that differ only in name, command, gang or annotations have one shape, and share its caches."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from apportion.allocator.placement.state.residents import Likeness
from apportion.proto.messages.pods import Pod
from apportion.proto.resources.amounts import to_units

if TYPE_CHECKING:
    from apportion.allocator.placement.search import Search

# What kube-scheduler's scores count for a pod that asks for none, so that such pods do not pile up.
_ASSUMED_CPUS = to_units("cpus", 0.1)
_ASSUMED_MEM = to_units("mem", 200)


class Shape:
    __slots__ = (
        "assumed_cpus", "assumed_mem", "claims", "cpus", "gpus", "likeness", "mem", "policy", "requests",
        "search", "spec",
    )  # fmt: skip
    search: "Search"

    def __init__(self, pod: Pod, policy: str) -> None:
        self.spec = pod
        """The first pod that had this shape."""
        self.policy = policy
        self.requests = requests = pod.resources.plain
        """Units by name, with no zeros."""
        self.gpus = requests.get("gpus", 0)
        self.assumed_cpus = 0 if "cpus" in requests else _ASSUMED_CPUS
        self.assumed_mem = 0 if "mem" in requests else _ASSUMED_MEM
        self.cpus = float(requests.get("cpus", _ASSUMED_CPUS))
        self.mem = float(requests.get("mem", _ASSUMED_MEM))
        """With `cpus`, what it adds to a node's load, in units."""
        self.claims = (
            tuple(dict.fromkeys(f"{pod.namespace}/{name}" for name in pod.claims)) if pod.claims else ()
        )
        self.likeness = Likeness.of(pod)


def shape_key(pod: Pod, policy: str) -> Hashable:
    return (
        policy, pod.namespace, pod.priority, pod.node, *pod.resources.plain.items(),
        tuple(pod.labels.items()), tuple(pod.node_selector.items()), pod.node_affinity, pod.tolerations,
        pod.affinity, pod.anti_affinity, pod.spread, pod.host_ports, pod.claims,
    )  # fmt: skip
