"""What the page reads. It is no public API, and changes with the page.

A feed is a function of a session and the request's parameters. It reads through the paged queries, so cycles
run in between, and it stops as soon as the page stops waiting for it.
"""

import inspect
import time
from collections.abc import Awaitable, Callable
from itertools import islice

import trio
from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from apportion.allocator.daemon.http import reading
from apportion.allocator.daemon.http.bodies import JSON, read_body
from apportion.allocator.daemon.http.connection import connection_of
from apportion.allocator.daemon.http.dashboard import agents, work
from apportion.allocator.daemon.http.sessions import open_session
from apportion.allocator.daemon.session import Session
from apportion.allocator.daemon.stats import ActorStats
from apportion.proto.codec import to_json
from apportion.proto.errors import Refusal
from apportion.proto.messages.clock import GetClock
from apportion.proto.messages.external import GetShadowReport
from apportion.proto.messages.logs import LogPiece, ReadLogs
from apportion.proto.messages.pods import CountPods, WhyPod
from apportion.proto.messages.queries import FrameworkView, GetRoles, GetSummary
from apportion.proto.messages.why import Why, WhyRole
from apportion.proto.names import check_length

_Feed = Callable[..., Awaitable[object]]
_CYCLES_SHOWN = 60
_LOG_BYTES = 16 * 2**10
_LOG_SECONDS = 10.0


async def _overview(session: Session, stats: ActorStats) -> object:
    summary = await session.call(GetSummary())
    return {
        "summary": summary,
        "clock": await session.call(GetClock()),
        "pods": await session.call(CountPods()),
        "compared": (await session.call(GetShadowReport())).compared,
        "cycles": list(islice(reversed(stats.cycle_seconds.recent), _CYCLES_SHOWN))[::-1],
        "started_at": f"{stats.started_at} {summary.started_at}",  # The second shows a scripted restart.
    }


async def _roles(session: Session) -> object:
    roles = await session.call(GetRoles())
    return [asdict(role) | {"frameworks": len(role.frameworks)} for role in roles]


async def _frameworks(session: Session) -> object:
    return list(map(_framework_row, await reading.collect(reading.framework_pages(session))))


def _framework_row(framework: FrameworkView) -> dict[str, object]:
    spec = framework.spec
    return {
        "id": framework.id,
        "name": spec.name,
        "roles": spec.roles,
        "connected": framework.connected,
        "suppressed": len(spec.suppressed_roles),
        "share": framework.share,
        "tasks": framework.tasks,
        "offers": framework.offers,
        "last_offer": framework.last_offer,
        "from_before": framework.from_before,
    }


async def _why(session: Session, framework: str = "", pod: str = "", role: str = "") -> object:
    return await session.call(WhyPod(pod) if pod else WhyRole(role) if role else Why(framework))


async def _shadow(session: Session) -> object:
    return await session.call(GetShadowReport())


async def _logs(session: Session, framework: str = "", task: str = "") -> object:
    await session.call(ReadLogs(1, task, framework, tail=_LOG_BYTES))
    with trio.move_on_after(_LOG_SECONDS):
        output = next(event.output for event in await session.receive() if isinstance(event, LogPiece))
        streams = {"stdout": output.stdout, "stderr": output.stderr}
        return {
            "text": {name: data.decode(errors="replace") for name, data in streams.items()},
            "cut": output.next.stdout > len(output.stdout) or output.next.stderr > len(output.stderr),
            "ended": output.ended,
            "error": output.error,
        }
    raise Refusal("its worker did not answer", "unavailable")


def _route(feed: _Feed) -> Route:
    _, *names = inspect.signature(feed).parameters

    async def serve(request: Request) -> Response:
        arguments: dict[str, object] = {}
        for name in names:
            arguments[name] = (
                request.app.state.entrance.stats if name == "stats" else _parameter(request, name)
            )
        started = time.thread_time()
        with open_session(request) as session:
            await read_body(request)
            answer = await connection_of(request.scope).while_connected(lambda: feed(session, **arguments))
        body = to_json(answer)
        # The page rests in proportion to this. Unlike its own wait, it leaves out a pause or a slow link.
        cost = f"cpu;dur={1000 * (time.thread_time() - started):.1f}"
        return Response(body, headers={"Cache-Control": "no-store", "Server-Timing": cost}, media_type=JSON)

    return Route(f"/dashboard/{feed.__name__.lstrip('_')}", serve)


def _parameter(request: Request, name: str) -> str:
    value = request.query_params.get(name, "")
    check_length(value, f"the parameter {name}")
    return value


_FEEDS: list[_Feed] = [_overview, _roles, _frameworks, _why, _shadow, _logs]
_FEEDS += agents.loads, agents.search, agents.agent, work.pods, work.gangs, work.tasks, work.offers
routes = list(map(_route, _FEEDS))
