"""Staying connected to a daemon that may restart or fail over."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

import trio

from apportion.agents.client.client import Client
from apportion.proto.errors import Refusal

Dial = Callable[[], AbstractAsyncContextManager[Client]]

_RECONNECT_SECONDS = 0.2


async def stay_connected(
    dial: Dial,
    serve: Callable[[Client], Awaitable[None]],
    join: Callable[[Client], Awaitable[None]] | None = None,
) -> None:
    """Call `join` and then `serve` on a connection, and on a new one each time that it is lost.

    Returns when `serve` does. A failure before the first `join` has returned is raised, and so is any refusal
    that trying again would not mend. `serve` learns of a loss from a call, or from `Client.closed`, and
    passes it on by raising a `Refusal` with the code `unavailable`.
    """
    ever_joined = False
    while True:
        joined = False
        try:
            async with dial() as client:
                if join is not None:
                    await join(client)
                if ever_joined:
                    warn("reconnected")
                joined = ever_joined = True
                return await serve(client)
        except Refusal as refusal:
            if not ever_joined or refusal.code not in ("unavailable", "not_leader"):
                raise
            if joined:
                warn("disconnected", cause=str(refusal))
        await trio.sleep(_RECONNECT_SECONDS)


def warn(event: str, **fields: object) -> None:
    """Silent unless the program has configured structlog, which is slow to import."""
    import structlog

    if structlog.is_configured():
        structlog.get_logger().warning(event, **fields)
