"""What a pod's containers ask for between them."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from apportion.proto.kube.quantities import Quantity, Thousandths, read_thousandths, to_resources
from apportion.proto.kube.schema import Loose, Strict
from apportion.proto.messages.pods import HostPort

_Port = Annotated[int, Meta(ge=0, le=65535)]
_SHELLS = frozenset(("sh", "bash", "ash", "dash"))


class Requirements(Strict, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    claims: list[Any] = []

    def read(self, field: str) -> tuple[Thousandths, Thousandths]:
        """The requests and the limits."""
        return read_amounts(self.requests, f"{field}.requests"), read_amounts(self.limits, f"{field}.limits")


def read_amounts(quantities: dict[str, Quantity], field: str) -> Thousandths:
    amounts = read_thousandths(quantities, field)
    if amounts:
        to_resources(amounts, field)  # Refuses a bad name while its place is still known.
    return amounts


class _ContainerPort(Strict, frozen=True):
    container_port: _Port = 0
    host_port: _Port = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"
    name: str = ""


class Container(Loose, frozen=True):
    resources: Requirements = Requirements()
    ports: tuple[_ContainerPort, ...] = ()
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    restart_policy: str = ""

    @property
    def keeps_running(self) -> bool:
        """Whether, as an init container, it is a sidecar."""
        return self.restart_policy == "Always"

    def requests(self, field: str) -> Counter[str]:
        requests, limits = self.resources.read(f"{field}.resources")
        return Counter(limits | requests)

    def command_line(self) -> str | None:
        words = (*self.command, *self.args)
        if len(words) == 3 and words[0].rpartition("/")[2] in _SHELLS and words[1] == "-c":
            return words[2]
        return shlex.join(words) or None


def total_requests(containers: Sequence[Container], initial: Sequence[Container], field: str) -> Counter[str]:
    """The most that is needed at one time: by an init container and the sidecars before it, or in the end."""
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for index, container in enumerate(initial):
        requests = container.requests(f"{field}.initContainers[{index}]")
        if container.keeps_running:
            running += requests
        else:
            peak |= running + requests
    for index, container in enumerate(containers):
        running += container.requests(f"{field}.containers[{index}]")
    return running | peak


def host_ports(containers: Sequence[Container], host_network: bool) -> Iterator[HostPort]:
    for container in containers:
        for port in container.ports:
            if number := port.host_port or (port.container_port if host_network else 0):
                yield HostPort(number, port.protocol, port.host_ip or "0.0.0.0")
