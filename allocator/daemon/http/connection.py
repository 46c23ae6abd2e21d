"""One accepted socket, spoken to in HTTP/1.1 by Hypercorn's protocol class.

Hypercorn's own server shields its sends from cancellation and times out healthy connections, so the reading,
the writing and the deadlines are here. Cancelling one scope ends everything that belongs to a connection.
"""

import math
import socket
import sys
from collections.abc import Callable
from typing import Any

import trio
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.trio.task_group import TaskGroup
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from apportion.allocator.daemon.listening import Stream
from apportion.allocator.daemon.logs import log
from apportion.proto import limits

_PIECE_BYTES = 64 * 2**10

_CONFIG = Config.from_mapping(errorlog=None, include_server_header=False, keep_alive_max_requests=sys.maxsize)


class _Http1(H11Protocol):
    async def _check_protocol(self, event: object) -> None:
        """Ignore a wish to upgrade to HTTP/2."""


class Connection:
    def __init__(self, app: ASGIApp, stream: Stream, patience: float) -> None:
        self.patience = patience
        """Seconds for a stranger to send a request's head, and for anyone to start on its body."""
        self._app = app
        self._stream = stream
        self._life = trio.CancelScope(relative_deadline=patience)
        self._sending = trio.StrictFIFOLock()
        self.admitted = False
        """It has been let in once, so it may idle for ever: pymesos loses a call if its connection closes."""

    def abort(self) -> None:
        self._life.cancel()

    async def serve(self) -> None:
        try:
            with self._life:
                async with TaskGroup() as tasks:
                    protocol = self._start(tasks)
                    while data := await self._stream.receive_some(_PIECE_BYTES):
                        await protocol.handle(RawData(bytes(data)))
                    await protocol.handle(Closed())
        except* Exception as errors:
            # Besides a broken socket, some malformed requests raise from inside Hypercorn.
            log("debug", "HTTP connection failed", error=type(errors.exceptions[0]).__name__)

    def _start(self, tasks: TaskGroup) -> H11Protocol:
        stream = self._stream
        plain = stream.transport_stream if isinstance(stream, trio.SSLStream) else stream
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)  # Finds idle peers that have vanished.
        return _Http1(
            app=self._run_request,
            config=_CONFIG,
            context=WorkerContext(None),
            task_group=tasks,
            connection_state=ConnectionState({"connection": self}),
            ssl=plain is not stream,
            client=plain.socket.getpeername()[:2],
            server=plain.socket.getsockname()[:2],
            send=self._on_event,
        )

    async def _on_event(self, event: Event) -> None:
        if isinstance(event, RawData):
            await self._write(memoryview(event.data))
        elif isinstance(event, Updated):
            on_probation = event.idle and not self.admitted
            self._life.deadline = trio.current_time() + self.patience if on_probation else math.inf
        else:
            self.abort()

    async def _write(self, data: memoryview) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            try:
                with trio.fail_after(limits.STALL_SECONDS):
                    async with self._sending:
                        await self._stream.send_all(data[start : start + _PIECE_BYTES])
            except (trio.TooSlowError, trio.BrokenResourceError, trio.ClosedResourceError):
                self.abort()
                await trio.lowlevel.checkpoint()

    async def _run_request(
        self,
        scope: Any,
        receive: Any,
        send: Any,
        sync_spawn: Callable[..., Any],
        call_soon: Callable[..., Any],
    ) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            self.abort()
            return
        exchange = _Exchange(self, receive, send)
        try:
            await self._app(scope, exchange.receive, exchange.send)
        except* ClientDisconnect:
            pass
        except* Exception:
            log("error", "HTTP request failed", path=scope["path"][:200], exc_info=True)
        if not exchange.answered:
            self.abort()


class _Exchange:
    """Discards what a route left unread of a request, after answering it.

    Otherwise Hypercorn waits for ever on its full queue, or closes under a client that is still sending.
    """

    def __init__(self, connection: Connection, receive: Receive, send: Send) -> None:
        self._connection = connection
        self._receive = receive
        self._send = send
        self._unread = True
        self.answered = False

    async def receive(self) -> Message:
        message = await self._receive()
        self._unread = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        last = message["type"] == "http.response.body" and not message.get("more_body")
        if last and self._unread:
            await self._send({**message, "more_body": True})
            await self._discard_request()
            message = {"type": "http.response.body"}
        await self._send(message)
        self.answered = last

    async def _discard_request(self) -> None:
        with trio.move_on_after(self._connection.patience):
            while self._unread:
                await self.receive()
        if self._unread:
            self._connection.abort()


def connection_of(scope: Scope) -> Connection:
    connection: Connection = scope["state"]["connection"]
    return connection
