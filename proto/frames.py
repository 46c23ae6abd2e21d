"""Bytes on the wire: each frame is a 4-byte big-endian length, then one msgpack map."""

import struct
from collections.abc import Callable, Iterator
from typing import Any

import msgpack

from apportion.proto import limits
from apportion.proto.codec import decode_event, to_msgpack, to_plain
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Command, Event

_HEADER_BYTES = 4
_read_header = struct.Struct(">I").unpack_from


def pack(message: Command[Any] | Event, ref: int | None = None) -> bytes:
    body = to_msgpack(message if ref is None else to_plain(message) | {"ref": ref})
    return len(body).to_bytes(_HEADER_BYTES) + body


def unpack(body: bytearray) -> dict[str, Any]:
    """A frame's map. A large one is read with calls back into Python, at which other threads get a turn."""
    most = limits.LIST_ITEMS
    try:
        if len(body) <= most:  # By itself, msgpack allows no more items than there are bytes.
            plain = msgpack.unpackb(body)
        else:
            count = _container_counter()
            plain = msgpack.unpackb(
                body, max_array_len=most, max_map_len=most, object_hook=count, list_hook=count
            )
    except Refusal:
        raise
    except msgpack.StackError:
        raise Refusal("malformed frame: it is nested too deeply", "limit") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise Refusal(f"malformed frame: {str(error)[:200] or 'it is not msgpack'}") from None
    if not isinstance(plain, dict):
        raise Refusal(f"malformed frame: it holds a {type(plain).__name__}, not a map")
    return plain


def _container_counter() -> Callable[[object], object]:
    """They are freed in one go, which stops every thread."""
    left = limits.CONTAINERS_IN_A_FRAME

    def count(container: object) -> object:
        nonlocal left
        left -= 1
        if left < 0:
            raise Refusal(f"a frame may hold {limits.CONTAINERS_IN_A_FRAME:,} lists and maps", "limit")
        return container

    return count


class FrameReader:
    """Cuts bytes into frames. After a `Refusal` the stream cannot be trusted, and should be closed."""

    def __init__(self, most_bytes: int = limits.FRAME_BYTES) -> None:
        self.most_bytes = most_bytes
        self._buffer = bytearray()

    def events(self, data: bytes | bytearray) -> list[Event]:
        """For a client. It trusts the daemon with lengths, so it can skip the maps."""
        return [event for event in map(decode_event, self.feed(data)) if event is not None]

    def feed(self, data: bytes | bytearray) -> Iterator[bytearray]:
        """Yields the bodies that are complete; take them all before feeding more. No data marks the end."""
        buffer = self._buffer
        if not data and buffer:
            raise Refusal(f"truncated frame: the stream ended {len(buffer)} bytes into it")
        buffer += data
        start, filled = 0, len(buffer)
        while start + _HEADER_BYTES <= filled:
            (size,) = _read_header(buffer, start)
            if size > self.most_bytes:
                raise Refusal(f"oversized frame: {size} bytes, above the limit of {self.most_bytes}", "limit")
            end = start + _HEADER_BYTES + size
            if end > filled:
                break
            start = end
            yield buffer[end - size : end]
        del buffer[:start]
