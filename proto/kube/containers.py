"""A pod's containers: their ports, and the program that the first of them runs."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.kube.quantities import Quantity
from apportion.proto.kube.schema import Loose, Strict, convert
from apportion.proto.messages.pods import HostPort

_Port = Annotated[int, Meta(ge=0, le=65535)]
_SHELLS = frozenset(("sh", "bash", "ash", "dash"))
_REFERENCE = re.compile(r"\$\$|\$\(([^)$]*)\)")


class Requirements(Strict, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    claims: list[Any] = []


class _ContainerPort(Strict, frozen=True):
    container_port: _Port = 0
    host_port: _Port = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"
    name: str = ""


class _Variable(Loose, frozen=True):
    name: str
    value: str = ""
    value_from: Any = None


class Container(Loose, frozen=True):
    name: str = ""
    image: str = ""
    resources: Requirements = Requirements()
    ports: tuple[_ContainerPort, ...] = ()
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: Any = None
    working_dir: str = ""
    restart_policy: str = ""

    @property
    def keeps_running(self) -> bool:
        """Whether, as an init container, it is a sidecar."""
        return self.restart_policy == "Always"

    def command_line(self) -> str | None:
        words = (*self.command, *self.args)
        if len(words) == 3 and words[0].rpartition("/")[2] in _SHELLS and words[1] == "-c":
            return words[2]
        return shlex.join(words) or None

    def has_indirect_variables(self) -> bool:
        return isinstance(self.env, list) and any(
            isinstance(each, dict) and each.get("valueFrom") for each in self.env
        )

    def program(self, field: str) -> tuple[tuple[str, ...], dict[str, str]]:
        """Its arguments, and the variables that are given by value. Only the image knows its entrypoint."""
        environment = _Environment(field)
        for each in convert(self.env or (), tuple[_Variable, ...], f"{field}.env"):
            if not each.value_from:
                environment.variables[each.name] = environment.expand(each.value)
        words = (*self.command, *self.args) if self.command else ()
        return tuple(map(environment.expand, words)), environment.variables


class _Environment:
    def __init__(self, field: str) -> None:
        self.variables: dict[str, str] = {}
        self._field = field
        self._expanded = 0

    def expand(self, text: str) -> str:
        """`$(NAME)` is an earlier variable if there is one of that name, and `$$` is `$`."""
        return _REFERENCE.sub(self._value, text)

    def _value(self, reference: re.Match[str]) -> str:
        value = "$" if reference[1] is None else self.variables.get(reference[1], reference[0])
        self._expanded += len(value)
        if self._expanded > limits.TEXT_LENGTH:
            raise Refusal(
                f"{self._field}: variables expand past the limit of {limits.TEXT_LENGTH} bytes", "limit"
            )
        return value


def host_ports(containers: Sequence[Container], host_network: bool) -> Iterator[HostPort]:
    for container in containers:
        for port in container.ports:
            if number := port.host_port or (port.container_port if host_network else 0):
                yield HostPort(number, port.protocol, port.host_ip or "0.0.0.0")
