"""Stored state and leadership: in memory, in a SQLite file or in etcd."""

from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from apportion.allocator.daemon.storage.memory import MemoryStore
from apportion.allocator.daemon.storage.sqlite import open_sqlite
from apportion.allocator.daemon.storage.store import (
    LEASE_SECONDS as LEASE_SECONDS,
    Addresses as Addresses,
    EtcdLogin as EtcdLogin,
    Store as Store,
    kind_of,
)


def open_store(
    state: str,
    me: Addresses,
    *,
    format_version: int,
    lease_seconds: float = LEASE_SECONDS,
    login: EtcdLogin | None = None,
) -> AbstractAsyncContextManager[Store]:
    """The store that `--state` names. One written in a format later than `format_version` is refused."""
    match kind_of(state):
        case "memory":
            return nullcontext(MemoryStore())
        case "file":
            return open_sqlite(Path(state), format_version)
        case "etcd":
            from apportion.allocator.daemon.storage.etcd import open_etcd  # httpx is slow to import.

            return open_etcd(state, login or EtcdLogin(), me, format_version, lease_seconds)
