"""Opening a connection, keeping it alive, and answering commands."""

from typing import Any

from apportion.proto.errors import Code
from apportion.proto.messages.base import Command, Event, View

PROTOCOL_VERSION = 1
REVISION = 2
"""Goes up in each release that adds a field to a spec, or a value to an enum."""


class Welcome(View, frozen=True):
    version: int
    manual_clock: bool
    now: float
    heartbeat_seconds: float
    """How often a connection that carries agents must send something, on the real clock."""
    authenticated: bool = False
    """Whether the daemon has credentials, so that every client must say who it is."""


class Hello(Command[Welcome], frozen=True):
    """The first message on every connection."""

    version: int
    principal: str = ""
    secret: str = ""
    understands: int = 1
    """The revision of the messages that the client knows. Later fields and values are kept from it."""

    def __repr__(self) -> str:
        return f"Hello(version={self.version}, principal={self.principal!r})"


class Heartbeat(Command[None], frozen=True):
    """Vouches for every agent on this connection. With a `ref`, it also serves as a round trip."""


class Busy(Event, frozen=True):
    """A sign of life, every few seconds, while a client waits for a long command and hears nothing else."""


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
