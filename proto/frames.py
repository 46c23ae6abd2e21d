"""Bytes on the wire: each frame is a 4-byte big-endian length, then one msgpack map."""

from collections.abc import Iterator
from typing import Any

import msgpack

from apportion.proto import limits
from apportion.proto.codec import to_plain
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Command, Event

_HEADER_BYTES = 4


def pack(message: Command[Any] | Event, ref: int | None = None) -> bytes:
    plain = to_plain(message)
    if ref is not None:
        plain["ref"] = ref
    body: bytes = msgpack.packb(plain)
    return len(body).to_bytes(_HEADER_BYTES) + body


class FrameReader:
    """Turns bytes into maps. After a `Refusal` the stream cannot be trusted, and should be closed."""

    def __init__(self, most_bytes: int = limits.FRAME_BYTES, most_items: int = limits.LIST_ITEMS) -> None:
        self.most_bytes = most_bytes
        self.last_size = 0
        """The bytes in the frame that was yielded last."""
        self._most_items = most_items
        self._buffer = bytearray()

    def feed(self, data: bytes | bytearray) -> Iterator[dict[str, Any]]:
        """Yields the frames that are complete. Empty data marks the end of the stream."""
        buffer = self._buffer
        if not data and buffer:
            raise Refusal(f"truncated frame: the stream ended {len(buffer)} bytes into it")
        buffer += data
        while len(buffer) >= _HEADER_BYTES:
            size = int.from_bytes(buffer[:_HEADER_BYTES])
            if size > self.most_bytes:
                raise Refusal(f"oversized frame: {size} bytes, above the limit of {self.most_bytes}", "limit")
            end = _HEADER_BYTES + size
            if len(buffer) < end:
                return
            body = buffer[_HEADER_BYTES:end]
            del buffer[:end]
            self.last_size = size
            yield self._unpack(body)

    def _unpack(self, body: bytearray) -> dict[str, Any]:
        most = min(len(body), self._most_items)
        try:
            plain = msgpack.unpackb(body, max_array_len=most, max_map_len=most)
        except msgpack.StackError:
            raise Refusal("malformed frame: it is nested too deeply", "limit") from None
        except (ValueError, TypeError, OverflowError) as error:
            raise Refusal(f"malformed frame: {str(error)[:200] or 'it is not msgpack'}") from None
        if not isinstance(plain, dict):
            raise Refusal(f"malformed frame: it holds a {type(plain).__name__}, not a map")
        return plain
