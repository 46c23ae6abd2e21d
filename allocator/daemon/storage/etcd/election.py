"""Whoever creates the leader key leads, until the lease that the key hangs on ends."""

import math
from contextlib import suppress

import msgspec
import trio

from apportion.allocator.daemon.logs import log
from apportion.allocator.daemon.storage.etcd.gateway import NOT_FOUND, EtcdError, Gateway, Pair, Request
from apportion.allocator.daemon.storage.etcd.lease import LEADER_KEY, Lease, now
from apportion.allocator.daemon.storage.store import Addresses, damaged
from apportion.proto.errors import Refusal

_POLL_SECONDS = 0.2
_RELEASE_SECONDS = 3.0


class _Claim(msgspec.Struct):
    wire: str | None
    http: str | None


class Election:
    def __init__(self, gateway: Gateway, me: Addresses, lease_seconds: float) -> None:
        if not 1 <= lease_seconds <= 3600:
            raise Refusal(f"the lease must last from 1 to 3600 seconds, not {lease_seconds}")
        self.leader: Addresses | None = None
        self._gateway = gateway
        self._me = me
        self._lease_seconds = lease_seconds
        self._granted: int | None = None
        self._lease: Lease | None = None

    async def look(self) -> bool:
        """Learn who leads, and return whether the place is taken."""
        claim = await self._gateway.read(LEADER_KEY)
        self.leader = None if claim is None else self._claimant(claim)
        return claim is not None

    async def win(self) -> None:
        while self._lease is None:
            try:
                if not await self.look():
                    await self._stand()
            except EtcdError as error:
                if error.grpc_code not in (0, NOT_FOUND):  # Not found: the new lease has already run out.
                    raise
                self.leader = None
                log("warning", "etcd unreachable", cause=str(error))
            if self._lease is None:
                await trio.sleep(_POLL_SECONDS)

    def leads(self) -> bool:
        return self._lease is not None and self._lease.is_held()

    async def lost(self) -> None:
        while self._lease is None or self._lease.is_held():
            await trio.sleep(_POLL_SECONDS / 2)

    def fence(self) -> Request:
        """A condition that is true in etcd only during this leader's term."""
        assert self._lease is not None
        return self._gateway.created_at(LEADER_KEY, self._lease.term)

    def is_mine(self, claim: Pair | None) -> bool:
        return claim is not None and self._lease is not None and claim.create_revision == self._lease.term

    def resign(self) -> None:
        if self._lease is not None:
            self._lease.end()

    async def aclose(self) -> None:
        self.resign()
        await self._release()

    async def _stand(self) -> None:
        gateway = self._gateway
        await self._release()
        asked_at = now()
        grant = await gateway.call("lease/grant", {"TTL": math.ceil(self._lease_seconds)})
        self._granted = grant.lease
        mine = gateway.put(LEADER_KEY, msgspec.json.encode(_Claim(*self._me)), grant.lease)
        read = gateway.get(LEADER_KEY)
        request = {"compare": [gateway.created_at(LEADER_KEY, 0)], "success": [mine, read], "failure": [read]}
        claim = (await gateway.call("kv/txn", request)).found(-1)
        # The lease says who won, not `succeeded`: an earlier try of this very request may have got through.
        won = claim is not None and claim.lease == grant.lease
        if claim is not None and won and now() - asked_at < grant.seconds / 2:
            self._lease = Lease(gateway.location, claim, grant.seconds, asked_at)
        else:
            await self._release()

    async def _release(self) -> None:
        """Let a standby take over at once. Failing that, the lease runs out by itself."""
        granted, self._granted = self._granted, None
        if granted is not None:
            with trio.move_on_after(_RELEASE_SECONDS, shield=True), suppress(EtcdError):
                await self._gateway.call("lease/revoke", {"ID": str(granted)})

    def _claimant(self, claim: Pair) -> Addresses | None:
        try:
            found = msgspec.json.decode(claim.value, type=_Claim)
        except (msgspec.DecodeError, UnicodeError):
            raise damaged(self._gateway.location, f"the key {LEADER_KEY!r} is not Apportion's") from None
        addresses = Addresses(found.wire, found.http)
        # This daemon's own address is that of an earlier life, and redirecting there would loop.
        return None if addresses == self._me else addresses
