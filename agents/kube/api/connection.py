"""One HTTP/1.1 connection to an API server.

httpx takes several times the CPU for each request, which on a small machine is taken from the API server.
"""

import base64
import gzip
import ssl
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, unquote

import h11
import trio

Headers = Sequence[tuple[str, str]]
FAILURES = (OSError, EOFError, trio.BrokenResourceError, trio.TooSlowError, h11.RemoteProtocolError)
"""What a connection raises when the other side is gone, slow or garbled."""

_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 70  # The server gives up on a request after 60.
_IDLE_SECONDS = 30
_MOST_BYTES = 512 * 2**20


class Route(NamedTuple):
    server: SplitResult
    proxy: SplitResult | None
    certified_name: str | None
    """The name on the server's certificate, if that is not its host."""


class Connection:
    def __init__(self, stream: trio.abc.Stream, socket: trio.socket.SocketType, tls: ssl.SSLContext) -> None:
        self.tls = tls
        self._stream, self._socket = stream, socket
        self._http = h11.Connection(h11.CLIENT)
        self._used_at = trio.current_time()

    @classmethod
    async def open(cls, route: Route, tls: ssl.SSLContext) -> "Connection":
        server, first_hop = route.server, route.proxy or route.server
        with trio.fail_after(_CONNECT_SECONDS):
            plain = await trio.open_tcp_stream(first_hop.hostname or "", _port(first_hop))
            connection = cls(plain, plain.socket, tls)
            try:
                if route.proxy:
                    await connection._tunnel(route.proxy, server)
                if server.scheme == "https":
                    name = route.certified_name or server.hostname
                    secure = trio.SSLStream(plain, tls, server_hostname=name, https_compatible=True)
                    await secure.do_handshake()
                    return cls(secure, plain.socket, tls)
                return cls(plain, plain.socket, tls)
            except BaseException:
                connection.close()
                raise

    def is_between_requests(self) -> bool:
        return self._http.our_state is h11.IDLE

    def is_reusable(self) -> bool:
        """An idle connection that has something to read has been closed by the server."""
        return trio.current_time() - self._used_at < _IDLE_SECONDS and not self._socket.is_readable()

    def close(self) -> None:
        self._socket.close()

    async def send(self, method: str, target: str, headers: Headers, body: bytes = b"") -> h11.Response:
        """Returns the head of the response. Its body must be read before the next request."""
        head = h11.Request(
            method=method, target=target, headers=[*headers, ("Content-Length", str(len(body)))]
        )
        data = b"".join(self._http.send(event) or b"" for event in (head, h11.Data(body), h11.EndOfMessage()))
        with trio.fail_after(_SILENCE_SECONDS):
            await self._stream.send_all(data)
        while not isinstance(event := await self._next_event(), h11.Response):
            if isinstance(event, h11.ConnectionClosed):
                raise EOFError("it closed the connection")
        return event

    async def pieces(self) -> AsyncGenerator[bytes, None]:
        """The body, as it comes."""
        while isinstance(event := await self._next_event(), h11.Data):
            yield event.data
        self._used_at = trio.current_time()
        with suppress(h11.LocalProtocolError):  # The server asked to close it.
            self._http.start_next_cycle()

    async def read(self, response: h11.Response) -> bytes:
        """The whole body."""
        body = bytearray()
        async for piece in self.pieces():
            body += piece
            if len(body) > _MOST_BYTES:
                raise EOFError("its answer is too long")
        return gzip.decompress(body) if (b"content-encoding", b"gzip") in response.headers else bytes(body)

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            with trio.fail_after(_SILENCE_SECONDS):
                self._http.receive_data(bytes(await self._stream.receive_some()))
        return event

    async def _tunnel(self, proxy: SplitResult, server: SplitResult) -> None:
        target = server.netloc if server.port else f"{server.netloc}:{_port(server)}"
        headers = [("Host", target)]
        if proxy.username:
            secret = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode())
            headers.append(("Proxy-Authorization", f"Basic {secret.decode()}"))
        if (status := (await self.send("CONNECT", target, headers)).status_code) != 200:
            raise EOFError(f"the proxy answered {status}")


def _port(address: SplitResult) -> int:
    return address.port or (443 if address.scheme == "https" else 80)
