"""Stored state and leadership: in memory, in a SQLite file or in etcd."""

from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from apportion.allocator.daemon.storage.memory import MemoryStore
from apportion.allocator.daemon.storage.sqlite import open_sqlite
from apportion.allocator.daemon.storage.store import (
    LEASE_SECONDS as LEASE_SECONDS,
    Addresses as Addresses,
    Store as Store,
)
from apportion.proto.errors import Refusal


def open_store(
    state: str, me: Addresses, *, format_version: int, lease_seconds: float = LEASE_SECONDS
) -> AbstractAsyncContextManager[Store]:
    """The store that `--state` names. One written in a format later than `format_version` is refused."""
    if state in ("memory", ":memory:"):
        return nullcontext(MemoryStore())
    if state.lower().startswith("etcd://"):
        from apportion.allocator.daemon.storage.etcd import open_etcd  # httpx is slow to import.

        return open_etcd(state, me, format_version, lease_seconds)
    if not state or "://" in state or state.lower().startswith("etcd:"):
        # Not quoted, because a URL may hold a password.
        raise Refusal("the state must be 'memory', the path of a file, or etcd://HOST:PORT,HOST:PORT/PREFIX")
    return open_sqlite(Path(state), format_version)
