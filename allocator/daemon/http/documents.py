"""Writing JSON that may be far too large to build in one turn."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

import trio

from apportion.allocator.daemon.http.exchanges import Exchange
from apportion.proto.errors import Refusal
from apportion.proto.mesos.text import encode
from apportion.proto.mesos.values import Json

Item = TypeVar("Item")
NextPage = Callable[[], Awaitable[Sequence[Item]]]
"""Returns nothing once there is no more."""

PAGE_ITEMS = 250
_CHUNK_BYTES = 64 * 2**10


class Listing(Generic[Item]):
    """Stands in a document for an array that is fetched, spelt and sent a page at a time."""

    def __init__(
        self, items: Sequence[Item] | NextPage[Item], spell: Callable[[Item], Json], *, nested: bool = False
    ) -> None:
        """`nested` says that what `spell` returns holds listings of its own."""
        self.next_page = items if callable(items) else _slices(items)
        self.spell = spell
        self.nested = nested


def _slices(items: Sequence[Item]) -> NextPage[Item]:
    pages = (items[start : start + PAGE_ITEMS] for start in range(0, len(items), PAGE_ITEMS))

    async def next_page() -> Sequence[Item]:
        return next(pages, ())

    return next_page


async def send_document(exchange: Exchange, document: Json) -> None:
    writer = _Writer(exchange)
    try:
        await writer.write(document)
    except Refusal:
        if not writer.begun:
            raise
        exchange.abort()
    else:
        await writer.finish()


class _Writer:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._unsent = bytearray()
        self.begun = False

    async def write(self, value: object) -> None:
        if isinstance(value, Listing):
            await self._write_listing(value)
        elif isinstance(value, dict) and value:
            for index, (key, inner) in enumerate(value.items()):
                self._unsent += b"%b%b:" % (b"," if index else b"{", encode(key))
                await self.write(inner)
            self._unsent += b"}"
        else:
            self._unsent += encode(value)

    async def finish(self) -> None:
        if self.begun:
            await self._exchange.send_chunk(bytes(self._unsent), last=True)
        else:
            await self._exchange.answer(200, bytes(self._unsent))

    async def _write_listing(self, listing: Listing[Any]) -> None:
        self._unsent += b"["
        comma = b""
        while page := await listing.next_page():
            if listing.nested:
                for item in page:
                    self._unsent += comma
                    await self.write(listing.spell(item))
                    comma = b","
            else:
                self._unsent += comma + encode(list(map(listing.spell, page)))[1:-1]
                comma = b","
            await self._take_a_break()
        self._unsent += b"]"

    async def _take_a_break(self) -> None:
        if len(self._unsent) < _CHUNK_BYTES:
            await trio.lowlevel.checkpoint()
            return
        if not self.begun:
            self.begun = True
            await self._exchange.begin_chunks()
        await self._exchange.send_chunk(bytes(self._unsent))
        self._unsent.clear()
