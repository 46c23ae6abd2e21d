"""A client's way to the daemon: a socket, or a session in the same process."""

from typing import Any, Protocol

from apportion.proto.messages.base import Command, Event


class Link(Protocol):
    """Once the other side is gone, `send` and `receive` raise a `Refusal` with the code `unavailable`."""

    async def send(self, command: Command[Any], ref: int | None = None) -> None:
        """Commands apply in the order sent. One with a `ref` gets a `Reply`; any may get an `Error`."""

    async def receive(self) -> list[Event]:
        """Wait for at least one event."""

    async def aclose(self) -> None: ...
