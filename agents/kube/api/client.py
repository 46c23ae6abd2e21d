"""Requests to an API server. They renew credentials that it turns down, and wait when it says to."""

import random
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from itertools import count

import httpx
import msgspec
import trio

from apportion.agents.kube.api.credentials import Credentials, fetch_credentials, tls_context
from apportion.agents.kube.api.kinds import Object
from apportion.agents.kube.api.kubeconfig import Access
from apportion.proto.errors import Code, Refusal, quote

CONNECTIONS = 32
_TIMEOUT = httpx.Timeout(70, connect=10)  # The server gives up on a request after 60 s.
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
    """Tasks may share it. Each borrows a client of its own, as one httpx pool for all is half as fast."""

    def __init__(self, access: Access, credentials: Credentials) -> None:
        self.url = access.server.server.rstrip("/")
        self._access = access
        self._credentials = credentials
        self._tls = tls_context(access, credentials.certificate)
        self._renewing = trio.Lock()
        self._renewed_at = -_RENEW_SECONDS
        self._paused_until = 0.0
        self._slots = trio.Semaphore(CONNECTIONS)
        self._idle: list[tuple[ssl.SSLContext, httpx.AsyncHTTPTransport]] = []
        self._headers = _fixed_headers(access)
        self._extensions: dict[str, object] = {"timeout": _TIMEOUT.as_dict()}
        if access.server.tls_server_name:
            self._extensions["sni_hostname"] = access.server.tls_server_name

    async def request(self, method: str, path: str, body: Object | None = None, **query: object) -> Object:
        """A `PATCH` is a strategic merge."""
        async with self._slots, self.stream(method, path, body, **query) as response:
            data = await response.aread()
        try:
            return msgspec.json.decode(data, type=dict)
        except ValueError:
            raise ApiError(f"{self.url} does not answer as a Kubernetes API server does", 400) from None

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, body: Object | None = None, **query: object
    ) -> AsyncIterator[httpx.Response]:
        tls, transport = await self._borrow()
        try:
            url = httpx.URL(self.url + path, params=query) if query else httpx.URL(self.url + path)
            response = await self._send(transport, method, url, body)
            try:
                yield response
            finally:
                await response.aclose()
        except (httpx.RequestError, ssl.SSLError) as error:
            raise self._unreachable(error) from None
        finally:
            self._idle.append((tls, transport))

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            while self._idle:
                await self._idle.pop()[1].aclose()

    async def _send(
        self, transport: httpx.AsyncHTTPTransport, method: str, url: httpx.URL, body: Object | None
    ) -> httpx.Response:
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        content = None if body is None else msgspec.json.encode(body)
        for _ in range(_MOST_THROTTLED):
            if self._paused_until > trio.current_time():
                await trio.sleep_until(self._paused_until)
            token, headers = self._credentials.token, [*self._headers, ("Content-Type", kind)]
            headers += [("Authorization", f"Bearer {token}")] if token else []
            request = httpx.Request(
                method, url, headers=headers, content=content, extensions=self._extensions
            )
            response = await transport.handle_async_request(request)
            if response.is_success:
                return response
            await response.aread()
            if response.status_code == 429:
                wait = response.headers.get("Retry-After", "")
                seconds = min(int(wait), _LONGEST_RETRY_AFTER) if wait.isdecimal() else 1
                self._paused_until = trio.current_time() + seconds
            elif response.status_code != 401 or (await self._renew()).token == token:
                break
        raise self._refused(response)

    async def _borrow(self) -> tuple[ssl.SSLContext, httpx.AsyncHTTPTransport]:
        if self._credentials.expires_at < trio.current_time():
            with suppress(Refusal):  # The old ones may still serve. If not, the 401 brings this up again.
                await self._renew()
        while self._idle:
            tls, transport = self._idle.pop()
            if tls is self._tls:
                return tls, transport
            await transport.aclose()
        proxy = self._access.server.proxy_url or None
        return self._tls, httpx.AsyncHTTPTransport(verify=self._tls, proxy=proxy)

    async def _renew(self) -> Credentials:
        async with self._renewing:
            if trio.current_time() - self._renewed_at >= _RENEW_SECONDS:
                try:
                    fresh = await fetch_credentials(self._access)
                finally:
                    self._renewed_at = trio.current_time()
                if fresh.certificate != self._credentials.certificate:
                    self._tls = tls_context(self._access, fresh.certificate)
                self._credentials = fresh
        return self._credentials

    def _refused(self, response: httpx.Response) -> ApiError:
        if response.status_code == 401:
            return ApiError(f"{self.url} does not accept the credentials of {self._access.source}", 401)
        try:
            message = str(response.json()["message"])
        except (ValueError, LookupError, TypeError):
            message = f"{self.url} answered {response.status_code}: {quote(response.text.strip())}"
        return ApiError(message, response.status_code)

    def _unreachable(self, error: BaseException) -> ApiError:
        while inner := error.__cause__ or error.__context__:
            if isinstance(inner, trio.Cancelled):
                break
            error = inner.exceptions[0] if isinstance(inner, ExceptionGroup) else inner
        if isinstance(error, ssl.SSLCertVerificationError):
            return ApiError(f"the certificate of {self.url} is not trusted: {error.verify_message}", 401)
        return ApiError(f"{self.url} cannot be reached: {str(error) or 'it took too long'}")


@asynccontextmanager
async def open_api(access: Access) -> AsyncIterator[Api]:
    for address in filter(None, (access.server.server or "/", access.server.proxy_url)):
        _check_address(access, address)
    api = Api(access, await fetch_credentials(access))
    try:
        yield api
    finally:
        await api.aclose()


def _check_address(access: Access, address: str) -> None:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(address)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return
    raise Refusal(f"{access.source}: {quote(address)} is no address of the form https://HOST:PORT")


def _fixed_headers(access: Access) -> list[tuple[str, str]]:
    headers = [("User-Agent", f"apportion/{version('apportion')}"), ("Accept", "application/json")]
    headers += [] if access.server.disable_compression else [("Accept-Encoding", "gzip")]
    headers += [("Impersonate-User", access.user.acts_as)] if access.user.acts_as else []
    return headers + [("Impersonate-Group", group) for group in access.user.as_groups or ()]
