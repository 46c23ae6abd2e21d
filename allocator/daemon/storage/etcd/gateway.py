"""Requests to etcd's JSON gateway, sent to whichever member answers.

The gateway spells bytes in base64 and 64-bit integers as strings, and leaves out zero and false.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import httpx
import msgspec
import trio
from msgspec import Struct

from apportion.proto.addresses import join_address, split_address
from apportion.proto.errors import Refusal, quote

_PATIENCE_SECONDS = 10.0
_PAUSE_SECONDS = 0.1
_PAGE_KEYS = 512
# gRPC's codes. After any but these, another member or another try may do better.
NOT_FOUND = 5
_INVALID, _DENIED, _EXHAUSTED, _OUT_OF_RANGE, _UNAUTHENTICATED = 3, 7, 8, 11, 16
_FINAL = frozenset({NOT_FOUND, _INVALID, _DENIED, _EXHAUSTED, _OUT_OF_RANGE, _UNAUTHENTICATED})

Request = dict[str, Any]


class Location(NamedTuple):
    members: tuple[str, ...]
    prefix: str

    @classmethod
    def parse(cls, url: str) -> Self:
        if "@" in url or "?" in url:
            raise Refusal(
                "an etcd URL takes no user, password or query: write etcd://HOST:PORT,HOST:PORT/PREFIX"
            )
        members, _, path = url[len("etcd://") :].replace(",etcd://", ",").partition("/")
        if "," in path or not path.isprintable():
            raise Refusal(
                f"{quote(url)} is not etcd://HOST:PORT,HOST:PORT/PREFIX, with one prefix at the end"
            )
        addresses = tuple(join_address(*split_address(member)) for member in members.split(","))
        return cls(addresses, f"/{path.strip('/') or 'apportion'}/")

    def __str__(self) -> str:
        return f"etcd://{','.join(self.members)}{self.prefix.rstrip('/')}"


class Pair(Struct):
    key: bytes
    value: bytes = b""
    create_revision: int = 0
    lease: int = 0


class Reply(Struct):
    """The fields that matter here, of every kind of answer."""

    header: dict[str, Any] | None = None
    kvs: list[Pair] = []
    more: bool = False
    succeeded: bool = False
    responses: list["Reply"] = []
    response_range: "Reply | None" = None
    result: "Reply | None" = None
    lease: int = msgspec.field(default=0, name="ID")
    seconds: int = msgspec.field(default=0, name="TTL")
    code: int = 0
    message: str = ""

    def found(self, index: int) -> Pair | None:
        """What the `get` at this place in a transaction found."""
        answer = self.responses[index].response_range
        return answer.kvs[0] if answer and answer.kvs else None


class EtcdError(Refusal):
    def __init__(self, message: str, grpc_code: int = 0) -> None:
        super().__init__(message, "unavailable")
        self.grpc_code = grpc_code


class Gateway:
    """Keys are relative to the prefix. A request may arrive twice or late, so each must be safe to repeat."""

    def __init__(self, location: Location, *, timeout: float = 1.0) -> None:
        self.location = location
        self._timeout = timeout
        self._member = 0
        self._client = httpx.AsyncClient(trust_env=False)

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            await self._client.aclose()

    async def call(self, path: str, request: Request, worthwhile: Callable[[], bool] = lambda: True) -> Reply:
        """Try the members in turn until one answers, patience runs out, or it is no longer worthwhile."""
        body = msgspec.json.encode(request)
        members = self.location.members
        give_up = trio.current_time() + _PATIENCE_SECONDS
        timeout, failures, cause = self._timeout, 0, "this daemon's lease ran out"
        while worthwhile() and (trio.current_time() < give_up or failures <= len(members)):
            member = members[self._member]
            try:
                return await self._ask(member, path, body, timeout)
            except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, ConnectionError) as error:
                cause = f"{member}: {str(error) or type(error).__name__}"
                if isinstance(error, httpx.TimeoutException):
                    timeout *= 1.5  # Perhaps it is only slow.
            self._member = (self._member + 1) % len(members)
            failures += 1
            if failures % len(members) == 0:
                await trio.sleep(_PAUSE_SECONDS)
        raise EtcdError(f"no member of {self.location} answers ({cause})")

    async def _ask(self, member: str, path: str, body: bytes, timeout: float) -> Reply:
        # Without this header, a member that is cut off from the others holds the request instead of failing.
        headers = {"Grpc-Metadata-hasleader": "true"}
        url = f"http://{member}/v3/{path}"
        response = await self._client.post(url, content=body, headers=headers, timeout=timeout)
        try:
            reply = msgspec.json.decode(response.content, type=Reply, strict=False)
        except msgspec.DecodeError:
            raise ConnectionError(f"status {response.status_code}, and not in etcd's v3 JSON") from None
        reply = reply.result or reply  # A stream's answers are wrapped.
        if response.is_success and reply.header is not None:
            return reply
        if reply.code in _FINAL and "too many requests" not in reply.message:
            raise EtcdError(f"{self.location} refused a request: {quote(reply.message)}", reply.code)
        raise ConnectionError(quote(reply.message or response.text))

    async def read(self, key: str) -> Pair | None:
        reply = await self.call("kv/range", self._span(key))
        return reply.kvs[0] if reply.kvs else None

    async def read_range(self, start: str, end: str) -> list[Pair]:
        """In order, with keys relative to the prefix."""
        request = self._span(start, end) | {"limit": _PAGE_KEYS}
        skip = len(self.location.prefix.encode())
        pairs: list[Pair] = []
        while True:
            reply = await self.call("kv/range", request)
            pairs += (Pair(pair.key[skip:], pair.value) for pair in reply.kvs)
            if not reply.more:
                return pairs
            request["key"] = reply.kvs[-1].key + b"\0"

    # The parts of a transaction.

    def get(self, key: str) -> Request:
        return {"request_range": self._span(key)}

    def put(self, key: str, value: bytes | memoryview, lease: int = 0) -> Request:
        return {"request_put": self._span(key) | {"value": value, "lease": str(lease)}}

    def delete(self, start: str, end: str) -> Request:
        return {"request_delete_range": self._span(start, end)}

    def created_at(self, key: str, revision: int) -> Request:
        """Revision 0 means that the key is absent."""
        return self._span(key) | {"target": "CREATE", "result": "EQUAL", "create_revision": str(revision)}

    def holds(self, key: str, value: bytes | None) -> Request:
        if value is None:
            return self.created_at(key, 0)
        return self._span(key) | {"target": "VALUE", "result": "EQUAL", "value": value}

    def _span(self, start: str, end: str | None = None) -> Request:
        span = {"key": (self.location.prefix + start).encode()}
        if end is not None:
            span["range_end"] = (self.location.prefix + end).encode()
        return span
