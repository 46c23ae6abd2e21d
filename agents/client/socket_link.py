"""A link to the daemon over TCP, with or without TLS."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import trio

from apportion.agents.concurrency import Bell
from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.frames import FrameReader, pack
from apportion.proto.messages.base import Command, Event

_READ_BYTES = 256 * 2**10
_UNSENT_BYTES = 2**20
# The daemon is trusted to answer at any length. This only catches a server of another kind.
_REPLY_BYTES = 2**28


class SocketLink:
    """Commands are gathered and written together by `write_forever`, which must run beside the caller."""

    def __init__(self, stream: trio.abc.Stream, address: str) -> None:
        self.address = address
        self.reads = 0
        """How many times something has arrived: a sign of life."""
        self._stream = stream
        self._frames = FrameReader(_REPLY_BYTES)
        self._unsent = bytearray()
        self._filled = Bell()
        self._emptied = Bell()
        self._failure = ""

    @property
    def local_address(self) -> str:
        """The IP address of this end."""
        stream = self._stream.transport_stream if isinstance(self._stream, trio.SSLStream) else self._stream
        return str(stream.socket.getsockname()[0]) if isinstance(stream, trio.SocketStream) else ""

    async def send(self, command: Command[Any], ref: int | None = None) -> None:
        """If this is cancelled, nothing has been sent."""
        await trio.lowlevel.checkpoint_if_cancelled()
        while len(self._unsent) > _UNSENT_BYTES and not self._failure:
            await self._emptied.next_ring().wait()
        if self._failure:
            raise self._lost()
        self._unsent += _frame(command, ref)
        self._filled.ring()

    async def receive(self) -> list[Event]:
        while True:
            with self._failing():
                data = await self._stream.receive_some(_READ_BYTES)
                if not data:
                    raise trio.BrokenResourceError("the daemon closed it")
                self.reads += 1
                if events := self._frames.events(data):
                    return events

    async def write_forever(self) -> None:
        # A failure reaches the caller through `receive`, after the daemon's last words.
        with suppress(Refusal), self._failing():
            while True:
                if not self._unsent:
                    await self._filled.next_ring().wait()
                data, self._unsent = self._unsent, bytearray()
                self._emptied.ring()
                await self._stream.send_all(data)

    async def abandon(self, why: str) -> None:
        self._fail(why)
        await trio.aclose_forcefully(self._stream)

    async def aclose(self) -> None:
        await self.abandon("it was closed")

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (trio.BrokenResourceError, trio.ClosedResourceError) as error:
            self._fail(str(error.__cause__ or error))
            raise self._lost() from None
        except Refusal as refusal:
            self._fail(f"it does not speak the wire protocol ({refusal})")
            raise self._lost() from None

    def _fail(self, why: str) -> None:
        self._failure = self._failure or why or "it broke"
        self._emptied.ring()

    def _lost(self) -> Refusal:
        return Refusal(f"lost the connection to {self.address}: {self._failure}", "unavailable")


def _frame(command: Command[Any], ref: int | None) -> bytes:
    name = type(command).__name__
    try:
        frame = pack(command, ref)
    except (UnicodeError, OverflowError) as error:
        raise Refusal(f"{name} cannot be sent: {error}") from None
    if len(frame) > limits.FRAME_BYTES:
        raise Refusal(f"{name} takes {len(frame)} bytes, above the limit of {limits.FRAME_BYTES}", "limit")
    return frame
