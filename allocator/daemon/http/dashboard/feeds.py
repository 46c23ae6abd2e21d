"""What the page reads. It is no public API, and changes with the page.

A long list comes one page to a request, with the cursor `next`. So cycles run between pages, and the work
stops as soon as the page stops asking.
"""

from collections.abc import Awaitable, Callable
from itertools import islice

from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from apportion.allocator.daemon.http.bodies import JSON
from apportion.allocator.daemon.http.sessions import open_session
from apportion.allocator.daemon.session import Session
from apportion.allocator.daemon.stats import ActorStats
from apportion.proto.codec import to_json
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.clock import GetClock
from apportion.proto.messages.pods import CountPods
from apportion.proto.messages.queries import (
    AgentView,
    FrameworkView,
    GetAgentLoads,
    GetAgents,
    GetFrameworks,
    GetRoles,
    GetSummary,
)
from apportion.proto.messages.why import Why
from apportion.proto.names import check_id, check_length
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import to_values

_CYCLES_SHOWN = 60
_FRAMEWORKS_PER_PAGE = 1000
_LOADS_PER_PAGE = 2500
_SEARCHED_PER_PAGE = 1000


async def _overview(request: Request, session: Session) -> object:
    stats: ActorStats = request.app.state.entrance.stats
    return {
        "summary": await session.call(GetSummary()),
        "clock": await session.call(GetClock()),
        "pods": await session.call(CountPods()),
        "cycles": list(islice(reversed(stats.cycle_seconds.recent), _CYCLES_SHOWN))[::-1],
    }


async def _roles(request: Request, session: Session) -> object:
    return [asdict(role) | {"frameworks": len(role.frameworks)} for role in await session.call(GetRoles())]


async def _frameworks(request: Request, session: Session) -> object:
    page = await session.call(GetFrameworks(_parameter(request, "after"), _FRAMEWORKS_PER_PAGE))
    after = page[-1].id if len(page) == _FRAMEWORKS_PER_PAGE else None
    return {"frameworks": [_framework_row(framework) for framework in page], "next": after}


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
    }


async def _why(request: Request, session: Session) -> object:
    return await session.call(Why(_parameter(request, "framework")))


async def _loads(request: Request, session: Session) -> object:
    page = await session.call(GetAgentLoads(_parameter(request, "after"), _LOADS_PER_PAGE))
    after = page.ids[-1] if len(page.ids) == _LOADS_PER_PAGE else None
    return {"ids": page.ids, "used": page.used, "next": after}


async def _search(request: Request, session: Session) -> object:
    words = set(_parameter(request, "words").lower().split())
    page = await session.call(GetAgents(_parameter(request, "after"), _SEARCHED_PER_PAGE))
    found = [agent.spec.id for agent in page if _matches(agent, words)]
    return {"ids": found, "next": page[-1].spec.id if len(page) == _SEARCHED_PER_PAGE else None}


def _matches(agent: AgentView, words: set[str]) -> bool:
    if agent.deactivated or not agent.connected:
        words = words - {"inactive"}  # As part of the text, it would also be found by "active".
    text = " ".join((agent.spec.id, agent.spec.hostname, _state(agent), *_tags(agent))).lower()
    return all(word in text for word in words)


async def _agent(request: Request, session: Session) -> object:
    agent_id = _parameter(request, "id")
    check_id(agent_id, "agent id")
    # No id lies between this cursor and the one wanted, because U+10FFFF is not printable.
    just_before = agent_id[:-1] + chr(ord(agent_id[-1]) - 1) + "\U0010ffff"
    page = await session.call(GetAgents(just_before, 1))
    if not page or page[0].spec.id != agent_id:
        raise Refusal(f"there is no agent {quote(agent_id)}", "unknown")
    agent = page[0]
    return {
        "id": agent_id,
        "hostname": agent.spec.hostname or agent_id,
        "state": _state(agent),
        "tags": _tags(agent),
        "tasks": agent.tasks,
        "offers": len(agent.offers),
        "total": to_values(agent.total.quantities()),
        "used": to_values(agent.used.quantities()),
        "offered": to_values(Resources.total(offer.resources for offer in agent.offers).quantities()),
        "maintenance": agent.unavailability,
    }


def _state(agent: AgentView) -> str:
    if not agent.connected:
        return "disconnected"
    if agent.deactivated:
        return agent.drain or "deactivated"
    return "cordoned" if agent.spec.cordoned else "active"


def _tags(agent: AgentView) -> list[str]:
    spec = agent.spec
    return [
        *(_attribute(name, value) for name, value in spec.attributes.items()),
        *(f"{name}={value}" for name, value in spec.labels.items()),
        *(f"{taint.key}={taint.value}:{taint.effect}" for taint in spec.taints),
    ]


def _attribute(name: str, value: str | float) -> str:
    return f"{name}:{value}" if isinstance(value, str) else f"{name}:{value:.15g}"


def _parameter(request: Request, name: str) -> str:
    value = request.query_params.get(name, "")
    check_length(value, f"the parameter {name}")
    return value


def _route(name: str, feed: Callable[[Request, Session], Awaitable[object]]) -> Route:
    async def serve(request: Request) -> Response:
        with open_session(request) as session:
            body = to_json(await feed(request, session))
        return Response(body, headers={"Cache-Control": "no-store"}, media_type=JSON)

    return Route(f"/dashboard/{name}", serve)


routes = [
    _route("overview", _overview),
    _route("roles", _roles),
    _route("frameworks", _frameworks),
    _route("why", _why),
    _route("loads", _loads),
    _route("search", _search),
    _route("agent", _agent),
]
