"""A batch of changes as one checksummed value, cut into parts that fit in an etcd request."""

import zlib
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from apportion.allocator.daemon.storage.etcd.gateway import Pair
from apportion.allocator.daemon.storage.store import Changes

PART_BYTES = 512 * 2**10
_CHECKSUM_BYTES = 4


def entry_key(folder: str, number: int) -> str:
    """Sorts before the entry's parts, and after those of every earlier entry."""
    return f"{folder}/{number:016d}"


def split(folder: str, number: int, changes: Changes) -> list[tuple[str, memoryview]]:
    name = entry_key(folder, number)
    body = msgspec.msgpack.encode(dict(changes))
    whole = memoryview(_checksum(name, body) + body)
    starts = range(0, len(whole), PART_BYTES)
    return [(f"{name}/{part:06d}", whole[start : start + PART_BYTES]) for part, start in enumerate(starts)]


def join(pairs: Iterable[Pair]) -> dict[str, bytes]:
    """Whole entries by key."""
    parts = defaultdict(list)
    for pair in pairs:
        parts[pair.key.decode(errors="replace").rpartition("/")[0]].append(pair.value)
    return {name: b"".join(values) for name, values in parts.items()}


def read(name: str, whole: bytes) -> Changes | None:
    """None if any of it is missing or altered."""
    body = memoryview(whole)[_CHECKSUM_BYTES:]
    if whole[:_CHECKSUM_BYTES] != _checksum(name, body):
        return None
    return msgspec.msgpack.decode(body, type=dict[str, bytes | None])


def _checksum(name: str, body: bytes | memoryview) -> bytes:
    return zlib.crc32(body, zlib.crc32(name.encode())).to_bytes(_CHECKSUM_BYTES)
