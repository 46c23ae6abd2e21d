"""Mesos' older GET endpoints."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from operator import attrgetter

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from apportion.allocator.daemon.http import reading
from apportion.allocator.daemon.http.documents import Listing, NextPage, send_document
from apportion.allocator.daemon.http.exchanges import Exchange, WithSession
from apportion.proto.errors import Refusal, quote
from apportion.proto.mesos import endpoint_views as views
from apportion.proto.mesos.values import MESOS_VERSION, Json
from apportion.proto.messages.queries import AgentView, FrameworkView, GetRoles, GetSummary, TaskView

VERSION_INFO = {"version": MESOS_VERSION, "build_user": "apportion", "git_tag": version("apportion")}
_DEFAULT_TASK_LIMIT = 100


async def _health(request: Request) -> Response:
    return Response()


async def _version(request: Request) -> Response:
    return JSONResponse(VERSION_INFO)


async def _state(exchange: Exchange) -> Json:
    gauges = (await exchange.session.call(GetSummary())).gauges
    master = exchange.master_info
    return {
        **VERSION_INFO,
        **{name: master[name] for name in ("id", "pid", "hostname")},
        "start_time": exchange.entrance.started_at,
        "leader": master["pid"],
        "leader_info": master,
        "activated_slaves": gauges["agents_active"],
        "deactivated_slaves": gauges["agents"] - gauges["agents_active"],
        "unreachable_slaves": 0,
        "flags": {},
        "slaves": Listing(reading.agent_pages(exchange.session), views.write_agent),
        "recovered_slaves": [],
        **await _frameworks(exchange),
        "orphan_tasks": [],
    }


async def _slaves(exchange: Exchange) -> Json:
    pages = reading.agent_pages(exchange.session)
    agents: list[AgentView] | NextPage[AgentView] = pages
    if (agent_id := exchange.request.query_params.get("slave_id")) is not None:
        agents = await reading.select(pages, lambda agent: agent.spec.id == agent_id)
    return {"slaves": Listing(agents, views.write_agent_in_full), "recovered_slaves": []}


async def _frameworks(exchange: Exchange) -> Json:
    session, only = exchange.session, exchange.request.query_params.get("framework_id")
    frameworks = await reading.select(reading.framework_pages(session), lambda each: only in (None, each.id))
    tasks = await reading.all_tasks(session, lambda task: only in (None, task.framework_id))
    work = await reading.sort_work(tasks, attrgetter("framework_id"))
    offers = await reading.offers_by_framework(session)

    def spell(framework: FrameworkView) -> Json:
        own = work[framework.id]
        return views.write_framework(framework) | {
            "tasks": Listing(own.underway, views.write_task),
            "unreachable_tasks": [],
            "completed_tasks": Listing(own.ended, views.write_task),
            "offers": Listing(offers[framework.id], views.write_offer),
            "executors": Listing(own.executors, views.write_executor),
        }

    listing = Listing(frameworks, spell, nested=True)
    return {"frameworks": listing, "completed_frameworks": [], "unregistered_frameworks": []}


async def _tasks(exchange: Exchange) -> Json:
    request = exchange.request
    limit, offset = _integer(request, "limit", _DEFAULT_TASK_LIMIT), max(_integer(request, "offset", 0), 0)
    framework_id, task_id = request.query_params.get("framework_id"), request.query_params.get("task_id")

    def wanted(task: TaskView) -> bool:
        return framework_id in (None, task.framework_id) and task_id in (None, task.spec.task_id)

    tasks = await reading.all_tasks(exchange.session, wanted)
    if request.query_params.get("order") != "asc":
        tasks.reverse()
    return {"tasks": Listing(tasks[offset : None if limit < 0 else offset + limit], views.write_task)}


async def _roles(exchange: Exchange) -> Json:
    return {"roles": Listing(await exchange.session.call(GetRoles()), views.write_role)}


def _integer(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name, default)
    try:
        return int(text)
    except ValueError:
        raise Refusal(f"{name} must be a whole number, not {quote(text)}") from None


def _document_route(path: str, build: Callable[[Exchange], Awaitable[Json]]) -> Route:
    async def respond(exchange: Exchange) -> None:
        await send_document(exchange, await build(exchange))

    return Route(path, WithSession(respond), methods=["GET"])


routes = [
    # These two answer anyone, on a standby too: pymesos asks for the version without its credentials.
    Route("/health", _health),
    Route("/version", _version),
    _document_route("/state", _state),
    _document_route("/slaves", _slaves),
    _document_route("/frameworks", _frameworks),
    _document_route("/tasks", _tasks),
    _document_route("/roles", _roles),
]
