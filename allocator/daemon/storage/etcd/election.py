"""Whoever wrote the leader key leads, until a standby sees that its lease has gone unrenewed for too long.

The lease that etcd grants lasts a day, and serves only as a clock that the leader keeps setting back. etcd's
own expiry is too coarse for a quick failover, and in older releases a member that wakes from a pause
revokes every short lease.
"""

import math
from contextlib import suppress

import msgspec
import trio

from apportion.allocator.daemon.logs import log
from apportion.allocator.daemon.storage.etcd.errors import EtcdError, Unreachable
from apportion.allocator.daemon.storage.etcd.gateway import Pair, Request
from apportion.allocator.daemon.storage.etcd.keys import Keys
from apportion.allocator.daemon.storage.etcd.lease import LEADER_KEY, Lease, now
from apportion.allocator.daemon.storage.store import Addresses, damaged
from apportion.proto.errors import Refusal

_GRANTED_SECONDS = 86_400
_POLL_SECONDS = 0.1
_RELEASE_SECONDS = 2.0
_MEMBER_CHECK_SECONDS = 1.0


class _Claim(msgspec.Struct):
    wire: str | None
    http: str | None
    seconds: int | None = None
    """How long it may go without a renewal. None in format 1, which left that to etcd's expiry."""


class Election:
    def __init__(self, keys: Keys, me: Addresses, lease_seconds: float) -> None:
        if not 1 <= lease_seconds <= 3600:
            raise Refusal(f"the lease must last from 1 to 3600 seconds, not {lease_seconds}")
        self.leader: Addresses | None = None
        self._keys = keys
        self._me = me
        self._seconds = math.ceil(lease_seconds)
        self._granted: int | None = None
        self._lease: Lease | None = None
        self._last_failure = ""

    async def look(self) -> Pair | None:
        """Learn who leads, and return the leader key."""
        pair = await self._keys.read(LEADER_KEY)
        claim = self._claim(pair) if pair else None
        addresses = Addresses(claim.wire, claim.http) if claim else None
        # This daemon's own address is that of an earlier life, and redirecting there would loop.
        self.leader = None if addresses == self._me else addresses
        return pair

    async def win(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._check_members)
            while not await self._try_to_win():
                await trio.sleep(_POLL_SECONDS)
            nursery.cancel_scope.cancel()

    def holds(self) -> bool:
        """Whether this daemon has won, and is not known to have lost since."""
        return self._lease is not None and self._lease.is_held()

    def may_act(self) -> bool:
        return self._lease is not None and self._lease.is_trusted()

    async def lost(self) -> str:
        """Returns the cause."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._check_members)
            while self._lease is None or self._lease.is_held():
                await trio.sleep(_POLL_SECONDS)
            nursery.cancel_scope.cancel()
        return self._lease.end_cause

    def fence(self) -> Request:
        """A condition that is true in etcd only during this leader's term."""
        assert self._lease is not None
        return self._keys.written_at(LEADER_KEY, self._lease.term)

    def is_mine(self, pair: Pair | None) -> bool:
        return pair is not None and self._lease is not None and pair.mod_revision == self._lease.term

    def resign(self) -> None:
        if self._lease is not None:
            self._lease.end("it resigned")

    async def aclose(self) -> None:
        self.resign()
        await self._release()

    async def _try_to_win(self) -> bool:
        try:
            asked_at = now()
            if (pair := await self.look()) is None or await self._has_lapsed(pair, asked_at):
                await self._stand(pair)
            self._last_failure = ""
        except Unreachable as error:
            if str(error) != self._last_failure:
                log("warning", "etcd unreachable", cause=str(error))
            self.leader, self._last_failure = None, str(error)
        return self._lease is not None

    async def _has_lapsed(self, pair: Pair, asked_at: float) -> bool:
        """`asked_at` is from before a request that a quorum has since answered."""
        if (seconds := self._claim(pair).seconds) is None:
            return False
        lease = await self._keys.call("lease/timetolive", {"ID": str(pair.lease)})
        # A slow answer may come from a member that was paused meanwhile, and so missed the renewals.
        fresh = now() - asked_at < seconds / 2
        return fresh and 0 <= lease.seconds < lease.granted_seconds - seconds  # etcd rounds down.

    async def _stand(self, lapsed: Pair | None) -> None:
        keys = self._keys
        await self._release()
        asked_at = now()
        self._granted = (await keys.call("lease/grant", {"TTL": _GRANTED_SECONDS})).lease
        mine = keys.put(LEADER_KEY, msgspec.json.encode(_Claim(*self._me, self._seconds)), self._granted)
        unchanged, read = (
            keys.written_at(LEADER_KEY, lapsed.mod_revision if lapsed else 0),
            keys.get(LEADER_KEY),
        )
        pair = (
            await keys.call("kv/txn", {"compare": [unchanged], "success": [mine, read], "failure": [read]})
        ).found(-1)
        # The lease says who won, not `succeeded`: an earlier try of this very request may have got through.
        if pair is None or pair.lease != self._granted:
            await self._release()
            return
        self._lease, self.leader = Lease(keys.access, pair, self._seconds, asked_at), None
        if lapsed is not None:
            await self._outwait(lapsed, asked_at)

    async def _outwait(self, old: Pair, asked_at: float) -> None:
        """The old leader may have renewed just before it was replaced, and then trusts its lease a while."""
        with trio.move_on_after(self._claim(old).seconds or 0):
            with suppress(Unreachable):
                if await self._has_lapsed(old, asked_at):
                    return
            await trio.sleep_forever()

    async def _release(self) -> None:
        """Let a standby take over at once. Failing that, the lease lapses."""
        granted, self._granted = self._granted, None
        if granted is not None:
            with trio.move_on_after(_RELEASE_SECONDS, shield=True), suppress(EtcdError):
                await self._keys.call("lease/revoke", {"ID": str(granted)})

    async def _check_members(self) -> None:
        """A member that was down at the start may turn out to be a stranger."""
        while True:
            await trio.sleep(_MEMBER_CHECK_SECONDS)
            await self._keys.check_members()

    def _claim(self, pair: Pair) -> _Claim:
        try:
            return msgspec.json.decode(pair.value, type=_Claim)
        except (msgspec.DecodeError, UnicodeError):
            raise damaged(self._keys.location, f"the key {LEADER_KEY!r} is not Apportion's") from None
