"""A shape is an equivalence class: all the pods that are placed alike, and so share cached answers."""

from collections.abc import Hashable

from apportion.allocator.placement.terms import Traits
from apportion.proto.messages.pod_specs import Pod
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import to_units

# What kube-scheduler's scores count for a pod that asks for none, so that such pods do not pile up.
_ASSUMED_CPUS = to_units("cpus", 0.1)
_ASSUMED_MEM = to_units("mem", 200)


class Shape:
    __slots__ = (
        "__weakref__", "arriving", "assumed_cpus", "assumed_mem", "claims", "cpus", "dependent", "gpus",
        "mem", "policy", "requests", "spec", "traits",
    )  # fmt: skip

    def __init__(self, pod: Pod, policy: str) -> None:
        self.spec = pod
        """The first pod that had this shape."""
        self.policy = policy
        self.requests = requests = pod.resources.plain
        """Units by name, with no zeros."""
        self.gpus = requests.get("gpus", 0) // max(pod.gpu_parts, 1)
        """Whole devices, or the size of one part of a device."""
        own = requests.get("cpus", _ASSUMED_CPUS), requests.get("mem", _ASSUMED_MEM)
        cpus, mem = scored = _cpus_and_mem(pod.scored_resources) or own
        self.arriving = _cpus_and_mem(pod.container_resources) or scored
        """The CPU and memory that `least_allocated` counts while it chooses a node."""
        self.cpus, self.mem = float(cpus), float(mem)
        """What it adds to a node's load, in units."""
        self.assumed_cpus, self.assumed_mem = cpus - requests.get("cpus", 0), mem - requests.get("mem", 0)
        """The part of that which it did not ask for."""
        self.claims = (
            tuple(dict.fromkeys(f"{pod.namespace}/{name}" for name in pod.claims)) if pod.claims else ()
        )
        self.traits = Traits.of(pod)
        self.dependent = False
        """Whether a filter that reads other pods or storage has ever applied to it."""


def shape_key(pod: Pod, policy: str) -> Hashable:
    return (
        policy, pod.namespace, pod.priority, pod.preemption_policy, pod.node, pod.defect, pod.external,
        tuple(pod.labels.items()), tuple(pod.node_selector.items()), pod.node_affinity, pod.tolerations,
        pod.affinity, pod.anti_affinity, pod.spread, pod.controller_selector, pod.host_ports, pod.claims,
        pod.images, pod.gpu_parts, _cpus_and_mem(pod.scored_resources),
        _cpus_and_mem(pod.container_resources), *pod.resources.plain.items(),
    )  # fmt: skip


def _cpus_and_mem(resources: Resources | None) -> tuple[int, int] | None:
    return None if resources is None else (resources.plain.get("cpus", 0), resources.plain.get("mem", 0))
