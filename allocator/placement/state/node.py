"""One node: what it has, what is free, and who holds its GPUs and ports."""

from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import HostPort
from apportion.proto.resources import NOTHING, Kind, Ranges, Resources
from apportion.proto.resources.amounts import DEVICE, Quantities

_MOST_DEVICES = 1024
_PORTS = Kind("ports", "RANGES")
_NO_PORTS = Ranges()


class Node:
    __slots__ = (
        "active", "assumed_cpus", "assumed_mem", "capacity", "free", "held", "name", "offerable_ports",
        "pods", "ports", "row", "spec", "taken_ports",
    )  # fmt: skip

    def __init__(self, row: int, spec: AgentSpec) -> None:
        self.row, self.name, self.spec = row, spec.id, spec
        self.active = True
        self.capacity: Quantities = {}
        self.free: Quantities = {}
        """Has every name of `capacity`. Negative where the node is overcommitted."""
        self.pods = 0
        self.assumed_cpus = self.assumed_mem = 0
        """What scores count for the pods here that ask for none."""
        self.held: dict[int, int] = {}
        """The thousandths that pods hold, by GPU. Frameworks hold whole GPUs, and name none."""
        self.ports: list[HostPort] = []
        self.offerable_ports = _NO_PORTS
        self.taken_ports = _NO_PORTS
        """Reserved, offered to a framework, or used by one."""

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

    def choose_devices(self, wanted: int) -> tuple[int, ...]:
        """The first whole GPUs, or for a part of one the fullest that has room."""
        devices = list(enumerate(self.devices()))
        if wanted >= DEVICE:
            return tuple(device for device, free in devices if free == DEVICE)[: wanted // DEVICE]
        roomy = [(free, device) for device, free in devices if free >= wanted]
        return (min(roomy)[1],) if roomy else ()

    def hold_devices(self, devices: tuple[int, ...], thousandths: int) -> None:
        """Negative to let go."""
        for device in devices:
            self.held[device] = self.held.get(device, 0) + thousandths
            if not self.held[device]:
                del self.held[device]

    def note_ports(self, free: Resources) -> bool:
        """Returns whether the ports that frameworks have taken changed."""
        before = self.taken_ports
        free_ports: Ranges = free.others.get(_PORTS, _NO_PORTS)
        self.taken_ports = self.offerable_ports - free_ports
        return before != self.taken_ports

    def withheld(self) -> Resources:
        """What must stay out of offers: pods' host ports, and the rest of each shared GPU."""
        if not (self.held or self.ports):
            return NOTHING
        ports = Ranges.of((each.port, each.port) for each in self.ports)
        return Resources.of([(Kind("gpus"), self._shared_rest()), (_PORTS, ports)])

    def _shared_rest(self) -> int:
        return sum([DEVICE - held for held in self.held.values() if held < DEVICE])
