"""A stream of events in RecordIO, one record to each HTTP chunk, which is how some clients find them."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

import trio

from apportion.allocator.daemon.http.bodies import accepted_encoding
from apportion.allocator.daemon.http.exchanges import Exchange
from apportion.proto.errors import Refusal
from apportion.proto.mesos.encodings import JSON, record
from apportion.proto.mesos.values import Json
from apportion.proto.messages.base import Event

HEARTBEAT_SECONDS = 15.0
_WRITE_BYTES = 64 * 2**10


class RecordStream:
    """Raises at once if the request accepts neither encoding."""

    def __init__(self, exchange: Exchange, type: str) -> None:
        """`type` is the events' name in the schema."""
        self.encoding = accepted_encoding(exchange.request)
        agent = exchange.request.headers.get("user-agent", "")
        self.strict_reader = self.encoding is JSON and agent.startswith("Go-http-client")
        """It may be mesos-go, which has no other name, and drops a stream at an unknown enum value."""
        self._exchange = exchange
        self._type = type
        self._heartbeat = self.encoding.encode({"type": "HEARTBEAT"}, type)
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._idle = False
        self._waiting_for_idle = trio.lowlevel.ParkingLot()

    async def run(
        self, relay: Callable[[], Awaitable[None]], headers: Mapping[str, str] | None = None
    ) -> None:
        """Until `relay` returns, or the reader hangs up or is evicted."""
        exchange = self._exchange
        await exchange.begin_chunks(self.encoding.media_type, headers)
        try:
            await exchange.connection.while_connected(partial(self._relay_until_evicted, relay))
        finally:
            self._idle = True
            self._waiting_for_idle.unpark_all()
        await exchange.send_chunk(b"", last=True)

    async def next_burst(self) -> list[Event]:
        """The session's next events, or none when a heartbeat is due."""
        self._idle = True
        self._waiting_for_idle.unpark_all()
        events: list[Event] = []
        with trio.move_on_after(HEARTBEAT_SECONDS):
            events = await self._exchange.session.receive()
        self._idle = False
        return events

    async def write(self, event: Json) -> None:
        await self.write_encoded(self.encoding.encode(event, self._type))

    async def write_encoded(self, event: bytes) -> None:
        self._unsent.append(record(event))
        self._unsent_bytes += len(event)
        if self._unsent_bytes >= _WRITE_BYTES:
            await self.flush()

    async def end_burst(self) -> None:
        """Some clients see an event only when the next begins, so a heartbeat follows."""
        self._unsent.append(record(self._heartbeat))
        await self.flush()

    async def wait_until_written(self) -> None:
        """Until the socket has taken all that the session was sent."""
        session = self._exchange.session
        while not session.closed.is_set() and (session.backlog or not self._idle):
            await self._waiting_for_idle.park()

    async def flush(self) -> None:
        records, self._unsent, self._unsent_bytes = self._unsent, [], 0
        await self._exchange.session.until_leading()
        await self._exchange.connection.send_chunks(records)

    async def _relay_until_evicted(self, relay: Callable[[], Awaitable[None]]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._abort_on_eviction)
            try:
                await relay()
                await self.flush()
            except Refusal:
                self._exchange.connection.abort()
            nursery.cancel_scope.cancel()

    async def _abort_on_eviction(self) -> None:
        await self._exchange.session.closed.wait()
        self._exchange.connection.abort()
