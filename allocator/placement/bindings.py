"""A pod on a node, and what it holds there."""

from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state import State
from apportion.allocator.placement.state.node import Node
from apportion.allocator.placement.state.residents import Group
from apportion.allocator.placement.state.volumes import Plan
from apportion.proto.resources.amounts import DEVICE


class Binding:
    __slots__ = ("gpus", "group", "host", "node", "plan", "shape", "terminating")
    group: Group

    def __init__(self, shape: Shape, host: Node, gpus: tuple[int, ...], terminating: bool) -> None:
        self.shape, self.host, self.terminating = shape, host, terminating
        self.node = host.name
        self.gpus = gpus
        """The indices of its devices."""
        self.plan: Plan | None = None
        """The claims that were bound for it."""


def occupy(state: State, binding: Binding) -> None:
    likeness = binding.shape.likeness
    if binding.terminating:
        likeness = likeness._replace(terminating=True)
    binding.group = state.residents.add(likeness, binding.host.row)
    if ports := binding.shape.spec.host_ports:
        binding.host.ports += ports
        state.nodes.note_ports(binding.host)
    _charge(state, binding, 1)


def vacate(state: State, binding: Binding) -> None:
    state.residents.remove(binding.group, binding.host.row)
    for port in binding.shape.spec.host_ports:
        binding.host.ports.remove(port)
        state.nodes.note_ports(binding.host)
    _charge(state, binding, -1)


def _charge(state: State, binding: Binding, sign: int) -> None:
    shape, node = binding.shape, binding.host
    free = node.free
    for name, units in shape.requests.items():
        if name in free:  # A snapshot may hold a pod that asks for what its node no longer lists.
            free[name] -= sign * units
    node.pods += sign
    node.assumed_cpus += sign * shape.assumed_cpus
    node.assumed_mem += sign * shape.assumed_mem
    if binding.gpus:
        node.hold_devices(binding.gpus, sign * min(shape.gpus, DEVICE))
    for claim_id in shape.claims:
        users = state.volumes.users
        users[claim_id] += sign
        if not users[claim_id]:
            del users[claim_id]
    state.nodes.refresh(node)
