"""Small things that Trio leaves to its users."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from apportion.proto.errors import lone_error


def check_trio(what: str) -> None:
    if not trio.lowlevel.in_trio_task():
        raise RuntimeError(
            f"{what} needs Trio: call it within trio.run, or in a test marked @pytest.mark.trio. To test on "
            "asyncio, in threads or in a plain function, use apportion.allocator.testing.sync_cluster"
        )


@asynccontextmanager
async def background() -> AsyncIterator[trio.Nursery]:
    """A nursery whose tasks end with the block. A lone error comes out as itself, not in a group."""
    with lone_error(trio.Cancelled):
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()


class Bell:
    """An event that can happen again and again. Ringing costs next to nothing while nobody listens."""

    __slots__ = ("_next",)

    def __init__(self) -> None:
        self._next: trio.Event | None = None

    def next_ring(self) -> trio.Event:
        if self._next is None:
            self._next = trio.Event()
        return self._next

    def ring(self) -> None:
        if self._next is not None:
            self._next.set()
            self._next = None
