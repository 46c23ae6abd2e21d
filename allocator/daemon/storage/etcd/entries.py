"""A batch of changes as one checksummed value, cut into parts that fit in an etcd request."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from apportion.allocator.daemon.storage.store import Changes

PART_BYTES = 512 * 2**10
_REPLY_BYTES = 3 * 2**20
"""Some builds of etcd cannot pass a reply of more than 4 MiB through their gateway."""
_KEY_BYTES = 2**10
_CHECKSUM_BYTES = 4


def entry_key(folder: str, number: int) -> str:
    """Sorts before the entry's parts, and after those of every earlier entry."""
    return f"{folder}/{number:016d}"


def split(folder: str, number: int, changes: Changes) -> list[tuple[str, memoryview]]:
    name = entry_key(folder, number)
    body = msgspec.msgpack.encode(dict(changes))
    whole = memoryview(_checksum(name, body) + body)
    parts = (whole[start : start + PART_BYTES] for start in range(0, len(whole), PART_BYTES))
    return [(f"{name}/{index:06d}.{len(part)}", part) for index, part in enumerate(parts)]


def pages(keys: Iterable[str]) -> Iterator[list[str]]:
    """Runs of keys whose values fit in one reply. A key ends in its size, but in format 1 it did not."""
    page: list[str] = []
    room = _REPLY_BYTES
    for key in keys:
        size = key.rpartition(".")[2]
        cost = _KEY_BYTES + (int(size) if size.isdecimal() else PART_BYTES)
        if page and cost > room:
            yield page
            page, room = [], _REPLY_BYTES
        page.append(key)
        room -= cost
    if page:
        yield page


def join(values: Mapping[str, bytes]) -> dict[str, bytes]:
    """From parts in order, to whole entries by key."""
    parts = defaultdict(list)
    for key, value in values.items():
        parts[key.rpartition("/")[0]].append(value)
    return {name: b"".join(its) for name, its in parts.items()}


def read(name: str, whole: bytes) -> Changes | None:
    """None if any of it is missing or altered."""
    body = memoryview(whole)[_CHECKSUM_BYTES:]
    if whole[:_CHECKSUM_BYTES] != _checksum(name, body):
        return None
    return msgspec.msgpack.decode(body, type=dict[str, bytes | None])


def _checksum(name: str, body: bytes | memoryview) -> bytes:
    return zlib.crc32(body, zlib.crc32(name.encode())).to_bytes(_CHECKSUM_BYTES)
