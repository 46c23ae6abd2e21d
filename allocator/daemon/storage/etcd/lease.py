"""A leader's lease, renewed from a thread so that a long step of the actor does not cost it."""

import threading
import time
from contextlib import aclosing, suppress

import trio

from apportion.allocator.daemon.storage.etcd.gateway import EtcdError, Gateway, Location, Pair

LEADER_KEY = "leader"
_TRUSTED_PART = 0.9  # The rest covers drift between clocks, and the time from a check to its send.
_RENEWALS_PER_LEASE = 10
_HUNG_SECONDS = 60.0
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # Linux's other clock stops in a suspend.


def now() -> float:
    return time.clock_gettime(_CLOCK)


class Lease:
    """Time is counted from before each request, so this side's end always comes before etcd's."""

    def __init__(self, location: Location, claim: Pair, seconds: float, asked_at: float) -> None:
        self.term = claim.create_revision
        """The revision that created the leader key. No other leader ever has the same."""
        self._id = claim.lease
        self._seconds = seconds
        self._ends = asked_at + seconds * _TRUSTED_PART
        self._ended = threading.Event()
        self._daemon = trio.lowlevel.current_trio_token()
        self._daemon_seen = now()
        gateway = Gateway(location, timeout=seconds / _RENEWALS_PER_LEASE)
        threading.Thread(target=trio.run, args=(self._keep, gateway), name="lease", daemon=True).start()

    def is_held(self) -> bool:
        if now() >= self._ends:
            self.end()  # For good, even if a renewal is on its way back.
        return not self._ended.is_set()

    def end(self) -> None:
        self._ended.set()

    async def _keep(self, gateway: Gateway) -> None:
        try:
            async with aclosing(gateway):
                while not self._ended.wait(self._seconds / _RENEWALS_PER_LEASE) and self._daemon_runs():
                    with suppress(EtcdError):
                        await self._renew(gateway)
        finally:
            self.end()

    async def _renew(self, gateway: Gateway) -> None:
        asked_at = now()
        renewed = await gateway.call("lease/keepalive", {"ID": str(self._id)}, self.is_held)
        # One member answers a renewal by itself. This needs a quorum, and also notices a deleted key.
        still_mine = {
            "compare": [gateway.created_at(LEADER_KEY, self.term)],
            "success": [gateway.get(LEADER_KEY)],
        }
        confirmed = await gateway.call("kv/txn", still_mine, self.is_held)
        if renewed.seconds > 0 and confirmed.succeeded and self.is_held():
            self._ends = asked_at + self._seconds * _TRUSTED_PART
        else:
            self.end()

    def _daemon_runs(self) -> bool:
        """A daemon that hangs must not keep its standbys waiting for ever."""
        try:
            self._daemon.run_sync_soon(self._note_daemon)
        except trio.RunFinishedError:
            return False
        return now() - self._daemon_seen < _HUNG_SECONDS

    def _note_daemon(self) -> None:
        self._daemon_seen = now()
