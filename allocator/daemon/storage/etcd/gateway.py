"""Requests to etcd's JSON gateway, sent to whichever member answers.

The gateway spells bytes in base64 and 64-bit integers as strings, and leaves out zero and false.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx
import msgspec
import trio
from msgspec import Struct

from apportion.allocator.daemon.storage.etcd import errors
from apportion.allocator.daemon.storage.etcd.errors import EtcdError, MemberFailure, Unreachable
from apportion.allocator.daemon.storage.etcd.location import Access

_PATIENCE_SECONDS = 10.0
_SIGN_IN_SECONDS = 3.0  # etcd checks a password slowly, on purpose.
_PAUSE_SECONDS = 0.1
_STALE_TOKEN = ("invalid auth token", "revision of auth store is old")

Request = dict[str, Any]


class Pair(Struct):
    key: bytes
    value: bytes = b""
    mod_revision: int = 0
    lease: int = 0


class Header(Struct):
    cluster_id: int = 0
    revision: int = 0


class Reply(Struct):
    """The fields that matter here, of every kind of answer."""

    header: Header | None = None
    kvs: list[Pair] = []
    more: bool = False
    succeeded: bool = False
    responses: list["Reply"] = []
    response_range: "Reply | None" = None
    result: "Reply | None" = None
    lease: int = msgspec.field(default=0, name="ID")
    seconds: int = msgspec.field(default=0, name="TTL")
    granted_seconds: int = msgspec.field(default=0, name="grantedTTL")
    token: str = ""
    code: int = 0
    message: str = ""

    def found(self, index: int) -> Pair | None:
        """What the `get` at this place in a transaction found."""
        answer = self.responses[index].response_range
        return answer.kvs[0] if answer and answer.kvs else None


class Gateway:
    """A request may arrive twice or late, so each must be safe to repeat."""

    def __init__(self, access: Access, *, timeout: float = 1.0, longest_timeout: float = 60.0) -> None:
        self.access = access
        self.location = access.location
        self._timeout, self._longest_timeout = timeout, longest_timeout
        self._member = 0
        # Without TLS nothing is verified, and loading the system's authorities would be time lost.
        self._client = httpx.AsyncClient(trust_env=False, verify=access.tls or False)

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            await self._client.aclose()

    async def call(self, path: str, request: Request, worthwhile: Callable[[], bool] = lambda: True) -> Reply:
        """Try the members in turn until one answers, patience runs out, or it is no longer worthwhile."""
        body = msgspec.json.encode(request)
        members = self.location.members
        give_up = trio.current_time() + _PATIENCE_SECONDS
        timeout, failures = self._timeout, 0
        causes: dict[str, str] = {}
        hopeful = set(members)
        while hopeful and worthwhile() and (trio.current_time() < give_up or failures <= len(members)):
            member = members[self._member]
            try:
                return await self._ask(member, path, body, timeout)
            except MemberFailure as failure:
                causes[member] = str(failure)
                if failure.lasting:
                    hopeful.discard(member)
                if failure.timed_out:
                    timeout = min(1.5 * timeout, self._longest_timeout)  # Perhaps it is only slow.
            self._member = (self._member + 1) % len(members)
            failures += 1
            if failures % len(members) == 0:
                await trio.sleep(_PAUSE_SECONDS)
        why = "; ".join(f"{member}: {cause}" for member, cause in causes.items())
        raise Unreachable(f"no member of {self.location} answers ({why or 'this daemon no longer leads'})")

    async def check_members(self) -> None:
        """Hear from each member that has not yet answered, in case it belongs to another cluster."""

        async def hear(member: str) -> None:
            with suppress(MemberFailure):
                await self._post(member, "maintenance/status", b"{}", self._timeout, self.access.token)

        async with trio.open_nursery() as nursery:
            for member in set(self.location.members) - self.access.cluster_ids.keys():
                nursery.start_soon(hear, member)
        self._check_one_cluster()

    async def _ask(self, member: str, path: str, body: bytes, timeout: float) -> Reply:
        if self.access.user and self.access.token is None:
            await self._sign_in(member)
        response, reply = await self._post(member, path, body, timeout, self.access.token)
        if reply.header is None and any(text in response.text for text in _STALE_TOKEN):
            await self._sign_in(member)
            response, reply = await self._post(member, path, body, timeout, self.access.token)
        return self._checked(response, reply)

    async def _sign_in(self, member: str) -> None:
        body = msgspec.json.encode({"name": self.access.user, "password": self.access.password})
        response, reply = await self._post(member, "auth/authenticate", body, _SIGN_IN_SECONDS, None)
        open_to_all = "authentication is not enabled" in reply.message
        self.access.token = "" if open_to_all else self._checked(response, reply).token

    async def _post(
        self, member: str, path: str, body: bytes, timeout: float, token: str | None
    ) -> tuple[httpx.Response, Reply]:
        # Without the first, a member that is cut off from the others holds the request instead of failing.
        headers = {"Grpc-Metadata-hasleader": "true"} | ({"Authorization": token} if token else {})
        url = f"http{'s' * bool(self.access.tls)}://{member}/v3/{path}"
        try:
            response = await self._client.post(url, content=body, headers=headers, timeout=timeout)
            reply = msgspec.json.decode(response.content, type=Reply, strict=False)
        except msgspec.DecodeError:
            raise errors.from_stranger(response) from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, OSError) as error:
            raise errors.from_transport(error, bool(self.access.tls)) from None
        reply = reply.result or reply  # A stream's answers are wrapped.
        if reply.header and reply.header.cluster_id:
            self.access.cluster_ids.setdefault(member, reply.header.cluster_id)
            if self.access.cluster_ids[member] != reply.header.cluster_id:
                raise EtcdError(f"{member} is now part of another etcd cluster: start the daemon again")
        return response, reply

    def _checked(self, response: httpx.Response, reply: Reply) -> Reply:
        self._check_one_cluster()
        if response.is_success and reply.header is not None:
            return reply
        raise errors.from_reply(self.location, reply.code, reply.message or response.text)

    def _check_one_cluster(self) -> None:
        ids = self.access.cluster_ids.copy()  # The lease's thread adds to it too.
        if len(set(ids.values())) > 1:
            listing = ", ".join(f"{member} is in {cluster:x}" for member, cluster in sorted(ids.items()))
            raise EtcdError(
                f"these are members of different etcd clusters, so two daemons could lead: {listing}"
            )
