"""The manual clock, for frameworks in any language."""

from functools import partial

import trio
from starlette.routing import Route

from apportion.allocator.daemon.http.bodies import JSON, read_json
from apportion.allocator.daemon.http.exchanges import Exchange, WithSession
from apportion.allocator.daemon.http.scheduler import SchedulerApi
from apportion.proto.codec import from_plain, to_json
from apportion.proto.messages.base import Spec
from apportion.proto.messages.clock import Advance, GetClock, Settle

_WRITING_SECONDS = 1.0
"""A test may not read its stream until the clock has answered, and the socket holds only so much."""


class _Move(Spec, frozen=True):
    advance: float = 0.0


def clock_route(schedulers: SchedulerApi) -> Route:
    async def serve(exchange: Exchange) -> None:
        if exchange.request.method == "POST":
            move = await read_json(exchange.request, partial(from_plain, expected=_Move))
            command = Advance(move.advance) if move.advance else Settle()
            clock = await exchange.connection.while_connected(lambda: exchange.session.call(command))
            with trio.move_on_after(_WRITING_SECONDS):
                await schedulers.wait_until_written()
        else:
            clock = await exchange.session.call(GetClock())
        await exchange.answer(200, to_json(clock), JSON)

    return Route("/clock", WithSession(serve), methods=["GET", "POST"])
