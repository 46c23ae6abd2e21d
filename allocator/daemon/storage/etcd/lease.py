"""A leader's lease, renewed from a thread so that a long step of the actor does not cost it."""

import threading
import time
from contextlib import aclosing

import trio

from apportion.allocator.daemon.storage.etcd.errors import EtcdError
from apportion.allocator.daemon.storage.etcd.gateway import Pair
from apportion.allocator.daemon.storage.etcd.keys import Keys
from apportion.allocator.daemon.storage.etcd.location import Access

LEADER_KEY = "leader"
_TRUSTED_PART = 0.9  # The rest covers drift between clocks, and the time from a check to its send.
_RENEWALS_PER_LEASE = 10
_HUNG_SECONDS = 60.0
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # Linux's other clock stops in a suspend.


def now() -> float:
    return time.clock_gettime(_CLOCK)


class Lease:
    """Held until it is known to be lost, but trusted only for `seconds` after a renewal was asked for.

    In between, as while etcd elects a leader of its own, the daemon waits: the next renewal settles it.
    """

    def __init__(self, access: Access, claim: Pair, seconds: float, asked_at: float) -> None:
        self.term = claim.mod_revision
        """The revision that wrote the leader key. No other leader ever has the same."""
        self.end_cause = ""
        self._id = claim.lease
        self._seconds = seconds
        self._trusted_until = asked_at + seconds * _TRUSTED_PART
        self._ended = threading.Event()
        self._daemon = trio.lowlevel.current_trio_token()
        self._daemon_seen = now()
        keys = Keys(access, timeout=seconds / 4, longest_timeout=seconds / 2)
        threading.Thread(target=trio.run, args=(self._keep, keys), name="lease", daemon=True).start()

    def is_held(self) -> bool:
        return not self._ended.is_set()

    def is_trusted(self) -> bool:
        return now() < self._trusted_until and self.is_held()

    def end(self, cause: str) -> None:
        self.end_cause = self.end_cause or cause
        self._ended.set()

    async def _keep(self, keys: Keys) -> None:
        try:
            async with aclosing(keys):
                while not self._ended.wait(self._seconds / _RENEWALS_PER_LEASE) and self._daemon_runs():
                    await self._renew(keys)
        except EtcdError as error:
            self.end(str(error))
        finally:
            self.end("it stopped renewing its lease")

    async def _renew(self, keys: Keys) -> None:
        asked_at = now()
        renewed = await keys.call("lease/keepalive", {"ID": str(self._id)}, self.is_held)
        # One member answers a renewal by itself. This needs a quorum, and also notices a successor.
        still_mine = {"compare": [keys.written_at(LEADER_KEY, self.term)], "success": [keys.get(LEADER_KEY)]}
        confirmed = await keys.call("kv/txn", still_mine, self.is_held)
        if renewed.seconds > 0 and confirmed.succeeded:
            self._trusted_until = asked_at + self._seconds * _TRUSTED_PART
        else:
            self.end("its lease was lost")

    def _daemon_runs(self) -> bool:
        """A daemon that hangs must not keep its standbys waiting for ever."""
        try:
            self._daemon.run_sync_soon(self._note_daemon)
        except trio.RunFinishedError:
            return False
        return now() - self._daemon_seen < _HUNG_SECONDS

    def _note_daemon(self) -> None:
        self._daemon_seen = now()
