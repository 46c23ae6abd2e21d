"""The manual clock, for frameworks in any language."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from apportion.allocator.daemon.http.bodies import JSON, read_json
from apportion.allocator.daemon.http.sessions import open_session
from apportion.proto.codec import from_plain, to_json
from apportion.proto.messages.base import Command, Spec
from apportion.proto.messages.clock import Advance, ClockView, GetClock, Settle


class _Move(Spec, frozen=True):
    advance: float = 0.0


async def _clock(request: Request) -> Response:
    with open_session(request) as session:
        command: Command[ClockView] = GetClock()
        if request.method == "POST":
            seconds = from_plain(await read_json(request), _Move).advance
            command = Advance(seconds) if seconds else Settle()
        return Response(to_json(await session.call(command)), media_type=JSON)


routes = [Route("/clock", _clock, methods=["GET", "POST"])]
