"""One framework's stream of events, in RecordIO."""

from uuid import uuid4

import trio

from apportion.allocator.daemon.http.exchanges import Exchange
from apportion.allocator.daemon.logs import log
from apportion.proto.errors import Refusal
from apportion.proto.mesos.scheduler_events import (
    HEARTBEAT,
    Dialect,
    write_error,
    write_events,
    write_subscribed,
)
from apportion.proto.mesos.text import record
from apportion.proto.messages.base import Event
from apportion.proto.messages.frameworks import (
    FrameworkCommand,
    OperationFailed,
    Subscribed,
    Unsubscribed,
    UpdateFramework,
)

STREAM_HEADER = "Mesos-Stream-Id"
HEARTBEAT_SECONDS = 15.0
_CHUNK_BYTES = 32 * 2**10


async def reject(exchange: Exchange, message: str) -> None:
    """A stream of one ERROR."""
    await exchange.begin_chunks({STREAM_HEADER: str(uuid4())})
    await exchange.send_chunk(record(write_error(message)), last=True)


class Subscription:
    def __init__(self, exchange: Exchange, framework_id: str, dialect: Dialect) -> None:
        self.stream_id = str(uuid4())
        self.session = exchange.session
        self.framework_id = framework_id
        self._dialect = dialect
        self._exchange = exchange
        self._unsent = bytearray()
        self._updating = trio.Lock()

    async def call(self, command: FrameworkCommand) -> None:
        if isinstance(command, UpdateFramework):
            async with self._updating:
                await self.session.call(command)
                self._dialect = Dialect.of(command.framework)
        else:
            await self.session.call(command)

    async def stream(self) -> None:
        """Until the framework is unsubscribed or evicted, or hangs up."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._abort_on_hang_up)
            nursery.start_soon(self._abort_on_eviction)
            try:
                await self._relay()
            except Refusal:
                self._exchange.abort()
            nursery.cancel_scope.cancel()

    async def _abort_on_hang_up(self) -> None:
        await self._exchange.request.receive()  # The body has been read, so only a disconnect can follow.
        self._exchange.abort()

    async def _abort_on_eviction(self) -> None:
        await self.session.closed.wait()
        self._exchange.abort()

    async def _relay(self) -> None:
        await self._exchange.begin_chunks({STREAM_HEADER: self.stream_id})
        while True:
            for event in await self._next_burst():
                await self._write(event)
                if isinstance(event, Unsubscribed):
                    await self._flush()
                    return
            # Some clients see an event only when the next begins, so every burst ends with a heartbeat.
            self._unsent += record(HEARTBEAT)
            await self._flush()

    async def _next_burst(self) -> list[Event]:
        with trio.move_on_after(HEARTBEAT_SECONDS):
            return await self.session.receive()
        return []

    async def _write(self, event: Event) -> None:
        if self._updating.locked():  # This may be an offer that the update led to, and due in its dialect.
            async with self._updating:
                pass
        if isinstance(event, Subscribed):
            master = self._exchange.master_info
            self._unsent += record(write_subscribed(self.framework_id, HEARTBEAT_SECONDS, master))
        elif isinstance(event, OperationFailed):
            log_skipped(self.framework_id, event.message)
        for spelling in write_events(event, self._dialect):
            self._unsent += record(spelling)
            if len(self._unsent) >= _CHUNK_BYTES:
                await self._flush()

    async def _flush(self) -> None:
        """In small chunks, because pymesos' parser takes time that grows with the square of one."""
        unsent, self._unsent = bytes(self._unsent), bytearray()
        for start in range(0, len(unsent), _CHUNK_BYTES):
            self.session.check_leading()
            await self._exchange.send_chunk(unsent[start : start + _CHUNK_BYTES])


def log_skipped(framework_id: str, cause: str) -> None:
    """Mesos has no event for a dropped operation either, so the log is the only place to learn why."""
    log("warning", "operation skipped", framework=framework_id, cause=cause)
