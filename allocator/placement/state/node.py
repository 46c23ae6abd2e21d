"""One node: what it has, what is free, and the pods that hold the rest."""

from collections.abc import Mapping
from functools import lru_cache
from math import inf

from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.terms import Traits
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pod_specs import HostPort
from apportion.proto.resources import NOTHING, Kind, Ranges, Resources
from apportion.proto.resources.amounts import DEVICE, Quantities

_LARGEST = 2**63 - 1
"""More than any pod may ask for, so cutting an amount down to it changes no answer."""
_MOST_DEVICES = 1024
_PORTS = Kind("ports", "RANGES")
_NO_PORTS = Ranges()


class Node:
    __slots__ = (
        "assumed_cpus", "assumed_mem", "bindings", "both_sizes", "capacity", "cpu_left", "cpu_load",
        "cpu_size", "cpu_used", "free", "gpu_room", "held", "layer", "mean_weight", "mem_left", "mem_load",
        "mem_size", "mem_used", "name", "offerable_ports", "pod_room", "ports", "row", "spec", "taken_ports",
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

    def describe(self, spec: AgentSpec) -> None:
        """Take a spec. What is in use stays in use."""
        capacity, self.offerable_ports = _capacity_and_ports(spec.resources)
        self.free = {
            name: self.free.get(name, 0) + capacity.get(name, 0) - self.capacity.get(name, 0)
            for name in self.capacity | capacity
        }
        dropped = self.free.keys() - capacity.keys()
        self.capacity = dict.fromkeys(self.free, 0) | capacity if dropped else capacity
        self.spec = spec
        # Infinity stands for none, so that a request adds nothing to the load.
        self.cpu_size, self.mem_size = float(capacity.get("cpus", inf)), float(capacity.get("mem", inf))
        self.both_sizes = float("cpus" in capacity and "mem" in capacity)
        self.mean_weight = 1 / (1 + self.both_sizes)

    def copy(self, layer: object) -> "Node":
        twin = self.emptied(layer)
        twin.free, twin.bindings, twin.held = self.free.copy(), self.bindings.copy(), self.held.copy()
        twin.assumed_cpus, twin.assumed_mem = self.assumed_cpus, self.assumed_mem
        twin.ports, twin.taken_ports = self.ports.copy(), self.taken_ports
        return twin

    def emptied(self, layer: object) -> "Node":
        twin = Node(self.row, self.spec, layer)
        twin.capacity, twin.free = self.capacity, self.capacity.copy()
        twin.cpu_size, twin.mem_size = self.cpu_size, self.mem_size
        twin.mean_weight, twin.both_sizes = self.mean_weight, self.both_sizes
        twin.offerable_ports = self.offerable_ports
        return twin

    def measure(self) -> None:
        """Work out the numbers that filters and scores read, after any change."""
        cpus, mem = self.free.get("cpus", 0), self.free.get("mem", 0)
        self.cpu_used, self.cpu_left, self.cpu_load = _load(self.cpu_size, cpus, self.assumed_cpus)
        self.mem_used, self.mem_left, self.mem_load = _load(self.mem_size, mem, self.assumed_mem)
        most_pods = self.spec.max_pods
        self.pod_room = _LARGEST if most_pods is None else most_pods - len(self.bindings)
        # The largest request that fits: all wholly free GPUs, or else the largest free part of one.
        self.gpu_room = 0
        if "gpus" in self.free:
            devices = self.devices()
            self.gpu_room = min(self.free["gpus"], devices.count(DEVICE) * DEVICE or max(devices, default=0))

    @property
    def fingerprint(self) -> int:
        """Equal for nodes whose sizes and loads are all equal."""
        sizes = self.cpu_size, self.mem_size, self.cpu_left, self.mem_left, self.pod_room, self.gpu_room
        return hash((sizes, *self.free.items()))

    def free_of(self, name: str) -> int:
        units = self.free.get(name, 0)
        return units if units > 0 else 0

    def free_with(self, more: Mapping[str, int]) -> Quantities:
        """What `free` would be."""
        free = self.free.copy()
        for name, units in more.items():
            if name in free:
                free[name] = min(free[name] + units, self.capacity[name])
        return free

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
        if not self.offerable_ports.blocks:
            return _NO_PORTS
        free_ports: Ranges = free.others.get(_PORTS, _NO_PORTS)
        return self.offerable_ports - free_ports if free_ports.blocks else self.offerable_ports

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


@lru_cache(64)
def _capacity_and_ports(total: Resources) -> tuple[Quantities, Ranges]:
    """Nodes of one size share these, so neither is ever changed."""
    capacity = {name: min(units, _LARGEST) for name, units in total.plain.items()}
    return capacity, Ranges.of(total.ranges()) if total.others else _NO_PORTS


def _load(size: float, free: float, assumed: float) -> tuple[float, float, float]:
    """The units in use; 100 times those left, less what is assumed; and the share in use or assumed to be."""
    if size == inf:
        return 0.0, 0.0, 1.0
    return size - free if free > 0 else size, (free - assumed) * 100.0, (size - free + assumed) / size
