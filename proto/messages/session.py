"""Opening a connection, keeping it alive, and answering commands."""

from typing import Any

from apportion.proto.errors import Code
from apportion.proto.messages.base import Command, Event, View

PROTOCOL_VERSION = 1


class Welcome(View, frozen=True):
    version: int
    manual_clock: bool
    now: float
    heartbeat_seconds: float
    """How often a connection that carries agents must send something, on the real clock."""


class Hello(Command[Welcome], frozen=True):
    """The first message on every connection."""

    version: int
    principal: str = ""
    secret: str = ""

    def __repr__(self) -> str:
        return f"Hello(version={self.version}, principal={self.principal!r})"


class Heartbeat(Command[None], frozen=True):
    """Vouches for every agent on this connection. With a `ref`, it also serves as a round trip."""


class Reply(Event, frozen=True):
    """Follows the events that its command caused. Only a command with a `ref` gets one."""

    ref: int
    result: Any = None


class Error(Event, frozen=True):
    """A command was refused, and nothing changed."""

    ref: int | None
    code: Code
    message: str
    leader: str | None = None
