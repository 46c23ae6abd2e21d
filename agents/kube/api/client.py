"""Requests to an API server. They renew credentials that it turns down, and wait when it says to."""

import math
import random
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, closing, suppress
from importlib.metadata import version
from itertools import count
from urllib.parse import SplitResult, urlencode, urlsplit

import h11
import msgspec
import trio

from apportion.agents.kube.api.connection import FAILURES, Connection, Route
from apportion.agents.kube.api.credentials import Credentials, fetch_credentials, tls_context
from apportion.agents.kube.api.kinds import Object
from apportion.agents.kube.api.kubeconfig import Access
from apportion.proto.errors import Code, Refusal, quote

MISSING_RIGHT = re.compile(r'User ".*" cannot \w+ resource "[^"]+"')
_CONNECTIONS = 32
_STRATEGIC_MERGE = "application/strategic-merge-patch+json"
_MOST_THROTTLED = 10
_LONGEST_RETRY_AFTER = 60
_RENEW_SECONDS = 1.0
_CODES: dict[int, Code] = {401: "unauthenticated", 403: "forbidden", 404: "unknown", 409: "conflict"}


class ApiError(Refusal):
    """A request failed. With the code `unavailable` it may have been applied, and is worth repeating."""

    def __init__(self, message: str, status: int = 0) -> None:
        passing = status in (0, 408, 429) or status >= 500
        super().__init__(message, "unavailable" if passing else _CODES.get(status, "invalid"))
        self.status = status
        """HTTP's, or 0 if there was no answer."""


def back_off(first: float = 0.25, most: float = 8.0) -> Iterator[float]:
    """Seconds to wait after each failure in a row."""
    for failures in count():
        yield min(first * 2 ** min(failures, 20), most) * random.uniform(0.75, 1.25)


class Api:
    """Tasks may share it. Each request has a connection to itself."""

    def __init__(self, access: Access, credentials: Credentials) -> None:
        server = access.server
        self.url = server.server.rstrip("/")
        proxy = _address(access, server.proxy_url, ("http",)) if server.proxy_url else None
        self._route = Route(_address(access, self.url, ("https", "http")), proxy, server.tls_server_name)
        self._access, self._credentials = access, credentials
        self._tls = tls_context(access, credentials.certificate)
        self._headers = [("Host", self._route.server.netloc), *_fixed_headers(access)]
        self._renewing = trio.Lock()
        self._renewed_at = self._paused_until = -math.inf
        self._slots = trio.Semaphore(_CONNECTIONS)
        self._idle: list[Connection] = []
        self.on_denied: Callable[[Refusal], None] = lambda refusal: None
        """Hears of each request that fails for bad credentials or a missing right."""

    async def request(self, method: str, path: str, body: Object | None = None, **query: object) -> Object:
        """A `PATCH` is a strategic merge."""
        headers = [] if self._access.server.disable_compression or body else [("Accept-Encoding", "gzip")]
        if body is not None:
            headers.append(("Content-Type", _STRATEGIC_MERGE if method == "PATCH" else "application/json"))
        content = b"" if body is None else msgspec.json.encode(body)
        async with (
            self._slots,
            self._exchange(method, path, query, headers, content) as (connection, response),
        ):
            data = await connection.read(response)
        try:
            return msgspec.json.decode(data, type=dict)
        except ValueError:
            raise ApiError(f"{self.url} does not answer as a Kubernetes API server does", 400) from None

    @asynccontextmanager
    async def stream(self, path: str, **query: object) -> AsyncIterator[AsyncGenerator[bytes, None]]:
        """The body of a `GET`, as it comes."""
        async with (
            self._exchange("GET", path, query, [], b"") as (connection, _),
            aclosing(connection.pieces()) as pieces,
        ):
            yield pieces

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, query: dict[str, object], headers: list[tuple[str, str]], content: bytes
    ) -> AsyncIterator[tuple[Connection, h11.Response]]:
        """Yields a response that is a success, with its body unread."""
        target = self._route.server.path + path + (f"?{urlencode(query)}" if query else "")
        for _ in range(_MOST_THROTTLED):
            await self._prepare()
            used, connection = self._credentials, None
            bearer = [("Authorization", f"Bearer {used.token}")] if used.token else []
            try:
                connection = self._reusable() or await Connection.open(self._route, self._tls)
                response = await connection.send(method, target, [*self._headers, *bearer, *headers], content)
                if response.status_code < 300:
                    yield connection, response
                    return
                error = self._refused(response.status_code, await connection.read(response))
            except FAILURES as failure:
                raise self._unreachable(failure) from None
            finally:
                if connection:
                    self._put_back(connection)
            if not await self._may_repeat(response, used):
                break
        if error.status == 401 or MISSING_RIGHT.search(str(error)):
            self.on_denied(error)
        raise error

    async def _prepare(self) -> None:
        if self._paused_until > trio.current_time():
            await trio.sleep_until(self._paused_until)
        if self._credentials.expires_at < trio.current_time():
            with suppress(Refusal):  # The old ones may still serve. If not, the 401 brings this up again.
                await self._renew()

    async def _may_repeat(self, response: h11.Response, used: Credentials) -> bool:
        if response.status_code == 429:
            wait = dict(response.headers).get(b"retry-after", b"")
            self._paused_until = trio.current_time() + (
                min(int(wait[:9]), _LONGEST_RETRY_AFTER) if wait.isdigit() else 1
            )
            return True
        if response.status_code == 401:
            await self._renew()
        return (self._credentials.token, self._credentials.certificate) != (used.token, used.certificate)

    async def _renew(self) -> None:
        async with self._renewing:
            if trio.current_time() - self._renewed_at >= _RENEW_SECONDS:
                try:
                    fresh = await fetch_credentials(self._access)
                finally:
                    self._renewed_at = trio.current_time()
                if fresh.certificate != self._credentials.certificate:
                    self._tls = tls_context(self._access, fresh.certificate)
                self._credentials = fresh

    def _reusable(self) -> Connection | None:
        while self._idle:
            if (connection := self._idle.pop()).tls is self._tls and connection.is_reusable():
                return connection
            connection.close()
        return None

    def _put_back(self, connection: Connection) -> None:
        if connection.is_between_requests():
            self._idle.append(connection)
        else:
            connection.close()

    def _refused(self, status: int, body: bytes) -> ApiError:
        if status == 401:
            return ApiError(f"{self.url} does not accept the credentials of {self._access.source}", 401)
        try:
            return ApiError(str(msgspec.json.decode(body)["message"]), status)
        except (ValueError, LookupError, TypeError):
            return ApiError(
                f"{self.url} answered {status}: {quote(body.decode(errors='replace').strip())}", status
            )

    def _unreachable(self, failure: BaseException) -> ApiError:
        cause = failure.__cause__ or failure
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ApiError(f"the certificate of {self.url} is not trusted: {cause.verify_message}", 401)
        cause = cause.exceptions[0] if isinstance(cause, ExceptionGroup) else cause
        why = (
            "it took too long"
            if isinstance(failure, trio.TooSlowError)
            else getattr(cause, "strerror", "") or cause
        )
        return ApiError(f"{self.url} cannot be reached: {why}")


@asynccontextmanager
async def open_api(access: Access) -> AsyncIterator[Api]:
    with closing(Api(access, await fetch_credentials(access))) as api:
        yield api


def _address(access: Access, text: str, schemes: tuple[str, ...]) -> SplitResult:
    with suppress(ValueError):
        address = urlsplit(text)
        plain = text.isascii() and text.isprintable() and " " not in text
        if plain and address.scheme in schemes and address.hostname and address.port != 0:
            return address
    raise Refusal(
        f"{access.source}: {quote(text.rpartition('@')[2])} is not of the form {schemes[0]}://HOST:PORT"
    )


def _fixed_headers(access: Access) -> list[tuple[str, str]]:
    headers = [("User-Agent", f"apportion/{version('apportion')}"), ("Accept", "application/json")]
    headers += [("Impersonate-User", access.user.acts_as)] if access.user.acts_as else []
    return headers + [("Impersonate-Group", group) for group in access.user.as_groups or ()]
