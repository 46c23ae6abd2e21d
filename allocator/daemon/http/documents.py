"""Writing a document that may be far too large to build in one turn."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import trio

from apportion.allocator.daemon.http.exchanges import Exchange
from apportion.proto.errors import Refusal
from apportion.proto.mesos import protobuf
from apportion.proto.mesos.encodings import JSON, Encoding
from apportion.proto.mesos.json_text import encode_ascii
from apportion.proto.mesos.schema import MESSAGES, Field
from apportion.proto.mesos.values import Json

Item = TypeVar("Item")
NextPage = Callable[[], Awaitable[Sequence[Item]]]
"""Returns nothing once there is no more."""

PAGE_ITEMS = 250
_TURN_SECONDS = 0.002
_CHUNK_BYTES = 64 * 2**10


class Listing(Generic[Item]):
    """Stands in a document for a list that is fetched, spelt and written a part at a time."""

    def __init__(
        self, items: Sequence[Item] | NextPage[Item], spell: Callable[[Item], Json], *, nested: bool = False
    ) -> None:
        """`nested` says that what `spell` returns holds listings of its own."""
        self.nested = nested
        self._spell = spell
        self._next_page = items if callable(items) else None
        self._page: Iterator[Item] = iter(() if callable(items) else items)

    async def next_part(self) -> list[Json]:
        """As many items as can be spelt in one short turn. None are left once it returns none."""
        while not (part := self._spell_some()) and self._next_page and (page := await self._next_page()):
            self._page = iter(page)
        if part:
            await trio.lowlevel.checkpoint()
        return part

    def _spell_some(self) -> list[Json]:
        part, deadline = [], time.perf_counter() + _TURN_SECONDS
        for item in self._page:
            part.append(self._spell(item))
            if len(part) == PAGE_ITEMS or time.perf_counter() > deadline:
                break
        return part


async def send_document(
    exchange: Exchange, document: Json | Listing[Any], encoding: Encoding = JSON, type: str = ""
) -> None:
    """JSON is sent as it is written. Protobuf cannot be, since a message's length goes before it."""
    if encoding is not JSON:
        assert isinstance(document, dict)
        await exchange.answer(200, await render(document, encoding, type), encoding.media_type)
        return
    writer = _JsonWriter(exchange)
    try:
        await writer.write(document)
    except Refusal:
        if not writer.begun:
            raise
        exchange.connection.abort()
    else:
        rest = bytes(writer.unsent)
        await (
            exchange.send_chunk(rest, last=True)
            if writer.begun
            else exchange.answer(200, rest, JSON.media_type)
        )


async def render(document: Json, encoding: Encoding, type: str) -> bytes:
    if encoding is JSON:
        writer = _JsonWriter(None)
        await writer.write(document)
        return bytes(writer.unsent)
    return b"".join(await _protobuf_pieces(document, type))


def _holds_listing(value: object) -> bool:
    return isinstance(value, Listing) or (
        isinstance(value, dict) and any(map(_holds_listing, value.values()))
    )


class _JsonWriter:
    """With an exchange, it sends a chunk whenever it has enough."""

    def __init__(self, exchange: Exchange | None) -> None:
        self._exchange = exchange
        self.unsent = bytearray()
        self.begun = False

    async def write(self, value: Any) -> None:
        if isinstance(value, Listing):
            await self._write_listing(value)
        elif _holds_listing(value):
            for index, (key, inner) in enumerate(value.items()):
                self.unsent += b"%b%b:" % (b"," if index else b"{", encode_ascii(key))
                await self.write(inner)
            self.unsent += b"}"
        else:
            self.unsent += encode_ascii(value)

    async def _write_listing(self, listing: Listing[Any]) -> None:
        self.unsent += b"["
        comma = b""
        while part := await listing.next_part():
            if listing.nested:
                for item in part:
                    self.unsent += comma
                    await self.write(item)
                    comma = b","
            else:
                self.unsent += comma + encode_ascii(part)[1:-1]
                comma = b","
            await self._send_if_enough()
        self.unsent += b"]"

    async def _send_if_enough(self) -> None:
        if self._exchange is None or len(self.unsent) < _CHUNK_BYTES:
            return
        if not self.begun:
            self.begun = True
            await self._exchange.begin_chunks(JSON.media_type)
        await self._exchange.send_chunk(bytes(self.unsent))
        self.unsent.clear()


async def _protobuf_pieces(document: Json, type: str) -> list[bytes]:
    long = {name: value for name, value in document.items() if _holds_listing(value)}
    pieces = [protobuf.encode({name: value for name, value in document.items() if name not in long}, type)]
    for field in MESSAGES[type]:
        value = long.get(field.name)
        if isinstance(value, dict):
            pieces += await _protobuf_field(field, value)
        while isinstance(value, Listing) and (part := await value.next_part()):
            if value.nested:
                for item in part:
                    pieces += await _protobuf_field(field, item)
            else:
                pieces.append(protobuf.encode({field.name: part}, type))
    return pieces


async def _protobuf_field(field: Field, message: Json) -> list[bytes]:
    pieces = await _protobuf_pieces(message, field.type)
    return [protobuf.field_head(field, sum(map(len, pieces))), *pieces]
