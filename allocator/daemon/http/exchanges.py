"""Routes that hold their session while they write their answer."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from apportion.allocator.daemon.entrance import Entrance
from apportion.allocator.daemon.http.connection import Connection, connection_of
from apportion.allocator.daemon.http.sessions import open_session
from apportion.allocator.daemon.session import Session
from apportion.proto.mesos.operator_views import write_master_info
from apportion.proto.mesos.values import Json


@dataclass(frozen=True)
class Exchange:
    request: Request
    session: Session
    _send: Send

    @property
    def master_info(self) -> Json:
        address, port = self.request.scope["server"]
        return write_master_info(address, port, self.entrance.started_at)

    @property
    def entrance(self) -> Entrance:
        entrance: Entrance = self.request.app.state.entrance
        return entrance

    @property
    def connection(self) -> Connection:
        """Once an answer has begun, aborting this is the only way to say that it failed."""
        return connection_of(self.request.scope)

    async def answer(self, status: int, body: bytes = b"", media_type: str | None = None) -> None:
        await Response(body, status, media_type=media_type)(
            self.request.scope, self.request.receive, self._send
        )

    async def begin_chunks(self, media_type: str, headers: Mapping[str, str] | None = None) -> None:
        raw = Headers({"Content-Type": media_type, **(headers or {})}).raw
        await self._send({"type": "http.response.start", "status": 200, "headers": raw})

    async def send_chunk(self, data: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})


class WithSession:
    """An endpoint for Starlette."""

    def __init__(self, handler: Callable[[Exchange], Awaitable[None]]) -> None:
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        with open_session(request) as session:
            await self._handler(Exchange(request, session, send))
