"""One node: what it has, what is free, and the pods that hold the rest."""

from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.terms import Traits
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pod_specs import HostPort
from apportion.proto.resources import NOTHING, Kind, Ranges, Resources
from apportion.proto.resources.amounts import DEVICE, Quantities

_MOST_DEVICES = 1024
_PORTS = Kind("ports", "RANGES")
_NO_PORTS = Ranges()


class Node:
    __slots__ = (
        "assumed_cpus", "assumed_mem", "bindings", "capacity", "free", "held", "layer", "name",
        "offerable_ports", "ports", "row", "spec", "taken_ports",
    )  # fmt: skip

    def __init__(self, row: int, spec: AgentSpec, layer: object) -> None:
        self.row, self.name, self.spec = row, spec.id, spec
        self.layer = layer
        """Who may change it. An overlay shares the nodes below it, and copies one to change it."""
        self.capacity: Quantities = {}
        self.free: Quantities = {}
        """Has every name of `capacity`. Negative where the node is overcommitted."""
        self.bindings: dict[Binding, Traits] = {}
        self.assumed_cpus = self.assumed_mem = 0
        """What scores count for the pods here, beyond their requests."""
        self.held: dict[int, int] = {}
        """The thousandths that pods hold, by GPU. Frameworks hold whole GPUs, and name none."""
        self.ports: list[HostPort] = []
        self.offerable_ports = _NO_PORTS
        self.taken_ports = _NO_PORTS
        """Reserved, offered to a framework, or used by one."""

    def copy(self, layer: object) -> "Node":
        twin = self.emptied(layer)
        twin.free, twin.bindings, twin.held = self.free.copy(), self.bindings.copy(), self.held.copy()
        twin.assumed_cpus, twin.assumed_mem = self.assumed_cpus, self.assumed_mem
        twin.ports, twin.taken_ports = self.ports.copy(), self.taken_ports
        return twin

    def emptied(self, layer: object) -> "Node":
        twin = Node(self.row, self.spec, layer)
        twin.capacity, twin.free = self.capacity, self.capacity.copy()
        twin.offerable_ports = self.offerable_ports
        return twin

    def add(self, binding: Binding, traits: Traits) -> None:
        self.bindings[binding] = traits
        self.ports += binding.shape.spec.host_ports
        self._charge(binding, 1)

    def remove(self, binding: Binding) -> Traits:
        traits = self.bindings.pop(binding)
        for port in binding.shape.spec.host_ports:
            self.ports.remove(port)
        self._charge(binding, -1)
        return traits

    def devices(self) -> list[int]:
        """The free thousandths of each GPU. Frameworks are taken to hold the last of the untouched ones."""
        count = min(self.capacity.get("gpus", 0) // DEVICE, _MOST_DEVICES)
        held = self.held
        whole = (self.free.get("gpus", 0) - self._shared_rest()) // DEVICE
        free = []
        for device in range(count):
            if device in held:
                free.append(max(0, DEVICE - held[device]))
            else:
                free.append(DEVICE if whole > 0 else 0)
                whole -= 1
        return free

    def choose_devices(self, pod: Shape) -> tuple[int, ...]:
        """The first whole GPUs, or for parts the fullest that have room."""
        part = min(pod.gpus, DEVICE)
        roomy = sorted([(free, device) for device, free in enumerate(self.devices()) if free >= part])
        return tuple([device for _, device in roomy[: pod.requests["gpus"] // part]])

    def ports_taken_from(self, free: Resources) -> Ranges:
        """What `taken_ports` should be, given all that is free."""
        if not self.offerable_ports.edges:
            return _NO_PORTS
        free_ports: Ranges = free.others.get(_PORTS, _NO_PORTS)
        return self.offerable_ports - free_ports

    def withheld(self) -> Resources:
        if not (self.held or self.ports):
            return NOTHING
        ports = Ranges.of((each.port, each.port) for each in self.ports)
        return Resources.of([(Kind("gpus"), self._shared_rest()), (_PORTS, ports)])

    def _charge(self, binding: Binding, sign: int) -> None:
        shape, free = binding.shape, self.free
        for name, units in shape.requests.items():
            if name in free:  # A snapshot may hold a pod that asks for what its node no longer lists.
                free[name] -= sign * units
        self.assumed_cpus += sign * shape.assumed_cpus
        self.assumed_mem += sign * shape.assumed_mem
        for device in binding.gpus:
            self.held[device] = self.held.get(device, 0) + sign * min(shape.gpus, DEVICE)
            if not self.held[device]:
                del self.held[device]

    def _shared_rest(self) -> int:
        return sum([DEVICE - held for held in self.held.values() if held < DEVICE])
