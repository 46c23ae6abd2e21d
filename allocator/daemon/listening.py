"""Ports: binding them, counting connections, and TLS."""

import errno
import ipaddress
import os
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import trio

from apportion.allocator.daemon.logs import log
from apportion.allocator.daemon.settings import Settings
from apportion.allocator.daemon.stats import ActorStats
from apportion.proto.addresses import join_address
from apportion.proto.errors import Refusal

Stream = trio.SocketStream | trio.SSLStream[trio.SocketStream]
Handler = Callable[[Stream], Awaitable[None]]


@dataclass(frozen=True)
class Port:
    listener: trio.SocketListener
    address: str
    advertised: str


@asynccontextmanager
async def bind(settings: Settings, number: int | None) -> AsyncIterator[Port | None]:
    if number is None:
        yield None
        return
    try:
        found = await trio.socket.getaddrinfo(settings.host, number, type=socket.SOCK_STREAM)
        host = str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])
        ip = ipaddress.ip_address(host)
        if not (ip.is_loopback or settings.credentials or settings.allow_unauthenticated):
            raise Refusal(
                f"refusing to listen on {settings.host}, where anyone could change the cluster: "
                "give --credentials, or --allow-unauthenticated"
            )
        [listener] = await trio.open_tcp_listeners(number, host=host)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code).lower() if code > 0 else str(error)
        cause += "; --wire-port and --port choose others" * (code == errno.EADDRINUSE)
        raise Refusal(f"cannot listen on {join_address(settings.host, number)}: {cause}") from None
    async with listener:
        number = int(listener.socket.getsockname()[1])
        reachable = settings.advertise or (socket.gethostname() if ip.is_unspecified else settings.host)
        yield Port(listener, join_address(host, number), join_address(reachable, number))


class Acceptor:
    """Serves one port. Whatever goes wrong on a connection costs that connection alone."""

    def __init__(
        self,
        handler: Handler,
        too_many: bytes,
        settings: Settings,
        tls: ssl.SSLContext | None,
        stats: ActorStats,
    ) -> None:
        self._handler = handler
        self._too_many = too_many
        self._settings = settings
        self._tls = tls
        self._stats = stats
        self._open = 0

    async def serve(self, port: Port) -> None:
        await trio.serve_listeners(self._connection, [port.listener])

    async def _connection(self, plain: trio.SocketStream) -> None:
        self._open += 1
        self._stats.connections += 1
        try:
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError):
                await self._converse(plain, admitted=self._open <= self._settings.max_connections)
        except Exception:
            log("error", "connection failed", exc_info=True)
        finally:
            self._open -= 1
            self._stats.connections -= 1

    async def _converse(self, plain: trio.SocketStream, admitted: bool) -> None:
        stream: Stream = plain
        with trio.fail_after(self._settings.handshake_timeout if admitted else 1):
            if self._tls is not None:
                stream = trio.SSLStream(plain, self._tls, server_side=True, https_compatible=True)
                await stream.do_handshake()
            if not admitted:
                await stream.send_all(self._too_many)
                await stream.receive_some()  # Closing on unread input would reset the refusal away.
                return
        await self._handler(stream)


def peer_name(stream: Stream) -> str:
    plain = stream.transport_stream if isinstance(stream, trio.SSLStream) else stream
    try:
        return join_address(*plain.socket.getpeername()[:2])
    except OSError:
        return "a peer that has gone"
