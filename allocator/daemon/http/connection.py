"""One accepted socket: HTTP/1.1 by h11 on one side, and an ASGI application on the other.

Ready-made servers shield their sends from cancellation, time out healthy streams or start a task for each
request. Here one task serves a connection, and cancelling one scope ends all that belongs to it.
"""

import math
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from http.client import responses
from typing import TypeVar
from urllib.parse import unquote

import h11
import trio
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Scope

from apportion.allocator.daemon.listening import Stream
from apportion.allocator.daemon.logs import log
from apportion.proto import limits
from apportion.proto.errors import lone_error

_Result = TypeVar("_Result")
_PIECE_BYTES = 64 * 2**10
_SLOWEST_BYTES_PER_SECOND = 64 * 2**10
_PARTING_SECONDS = 1.0


class Connection:
    def __init__(self, app: ASGIApp, stream: Stream, patience: float) -> None:
        """`patience` is the seconds for a stranger to send a head, and for anyone to begin a body."""
        self._app = app
        self._stream = stream
        self._patience = patience
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=limits.HEAD_BYTES)
        self._life = trio.CancelScope()
        self._unsent: list[bytes] = []
        self._body_deadline = math.inf
        self._head_only = False
        self.admitted = False
        """It has been let in once, so it may idle for ever: pymesos loses a call if its connection closes."""

    def abort(self) -> None:
        self._life.cancel()

    async def serve(self) -> None:
        with self._life, suppress(OSError, trio.BrokenResourceError, trio.ClosedResourceError):
            shared = self._shared_scope()
            try:
                while request := await self._read_head():
                    await self._run(request, shared)
                    if self._http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                        return
                    self._http.start_next_cycle()
                    self._head_only = False
            except h11.RemoteProtocolError as error:
                await self._refuse(error)

    async def while_connected(self, work: Callable[[], Awaitable[_Result]]) -> _Result:
        """Do long work for a request that has been read whole. All ends if the client hangs up meanwhile."""
        with lone_error():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._abort_on_hang_up)
                result = await work()
                nursery.cancel_scope.cancel()
        return result

    async def send_chunks(self, chunks: Iterable[bytes]) -> None:
        """Each is one HTTP chunk of the answer that has begun, but they leave in one write."""
        self._unsent += [self._http.send(h11.Data(chunk)) for chunk in chunks]
        await self._flush()

    async def _abort_on_hang_up(self) -> None:
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while len(self._http.trailing_data[0]) < _PIECE_BYTES and await self._read():
                pass
        self.abort()

    def _shared_scope(self) -> Scope:
        stream = self._stream
        plain = stream.transport_stream if isinstance(stream, trio.SSLStream) else stream
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)  # Finds idle peers that have vanished.
        return {
            "type": "http",
            "scheme": "http" if plain is stream else "https",
            "client": plain.socket.getpeername()[:2],
            "server": plain.socket.getsockname()[:2],
            "connection": self,
        }

    async def _read_head(self) -> h11.Request | None:
        self._life.deadline = math.inf if self.admitted else trio.current_time() + self._patience
        size = len(self._http.trailing_data[0])
        if size:
            await trio.lowlevel.checkpoint()  # Requests that came together still take turns with others'.
        while (event := self._http.next_event()) is h11.NEED_DATA:
            size += await self._read()
        self._head_only = isinstance(event, h11.Request) and event.method == b"HEAD"
        if size - len(self._http.trailing_data[0]) > limits.HEAD_BYTES:
            raise h11.RemoteProtocolError("the head is too long", 431)
        self._life.deadline = math.inf
        return event if isinstance(event, h11.Request) else None

    async def _run(self, request: h11.Request, shared: Scope) -> None:
        path, _, query = request.target.partition(b"?")
        scope = {
            **shared,
            "method": request.method.decode(),
            "path": unquote(path),
            "raw_path": path,
            "query_string": query,
            "headers": list(request.headers),
        }
        self._body_deadline = trio.current_time() + self._patience
        try:
            await self._app(scope, self._receive, self._send)
        except ClientDisconnect:
            return
        except Exception:
            log("error", "HTTP request failed", path=scope["path"][:200], exc_info=True)
        if self._http.our_state in (h11.DONE, h11.MUST_CLOSE) and self._http.their_state is h11.SEND_BODY:
            await self._discard_body()

    async def _receive(self) -> Message:
        """The next part of the body. Raises `TooSlowError` if the client falls below the slowest rate."""
        body = b""
        while self._http.their_state is h11.SEND_BODY:
            event = self._http.next_event()
            if isinstance(event, h11.Data):
                body += event.data
            elif event is h11.NEED_DATA:
                if body:
                    return {"type": "http.request", "body": body, "more_body": True}
                await self._read_body()
        return {"type": "http.request", "body": body}

    async def _read_body(self) -> None:
        if self._http.they_are_waiting_for_100_continue:
            self._unsent.append(self._http.send(h11.InformationalResponse(status_code=100, headers=[])))
            await self._flush()
        try:
            with trio.fail_at(self._body_deadline):
                self._body_deadline += await self._read() / _SLOWEST_BYTES_PER_SECOND
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise ClientDisconnect from None

    async def _discard_body(self) -> None:
        """Closing under a client that is still sending would reset its answer away."""
        with trio.move_on_after(self._patience), suppress(trio.TooSlowError, ClientDisconnect):
            while (await self._receive()).get("more_body"):
                pass

    async def _read(self) -> int:
        data = await self._stream.receive_some(_PIECE_BYTES)
        self._http.receive_data(bytes(data))
        return len(data)

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            status, headers = message["status"], message["headers"]
            head = h11.Response(status_code=status, headers=headers, reason=responses[status])
            self._unsent.append(self._http.send(head))
            return
        if (body := message.get("body")) and not self._head_only:
            self._unsent.append(self._http.send(h11.Data(body)))
        if not message.get("more_body"):
            self._unsent.append(self._http.send(h11.EndOfMessage()))
        await self._flush()

    async def _flush(self) -> None:
        data = memoryview(b"".join(self._unsent))
        self._unsent.clear()
        try:
            for start in range(0, len(data), _PIECE_BYTES):
                self._life.deadline = trio.current_time() + limits.STALL_SECONDS
                await self._stream.send_all(data[start : start + _PIECE_BYTES])
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            self.abort()
            await trio.lowlevel.checkpoint()
        self._life.deadline = math.inf

    async def _refuse(self, error: h11.RemoteProtocolError) -> None:
        """Answer a request that is not HTTP, or whose head is too long."""
        if self._http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        status, cause = error.error_status_hint, f"the request is not valid HTTP/1.1: {str(error)[:200]}"
        if status == 431:
            cause = f"the request's head is larger than the limit of {limits.HEAD_BYTES} bytes"
        response = PlainTextResponse(f"{cause}\n", status, {"Connection": "close"})
        await response({"type": "http"}, self._receive, self._send)
        with trio.move_on_after(_PARTING_SECONDS):  # As with a body that was left unread.
            while await self._stream.receive_some(_PIECE_BYTES):
                pass


def connection_of(scope: Scope) -> Connection:
    connection: Connection = scope["connection"]
    return connection
