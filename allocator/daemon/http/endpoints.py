"""Mesos' older GET endpoints."""

from collections import Counter
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from operator import attrgetter

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from apportion.allocator.daemon.http import reading
from apportion.allocator.daemon.http.documents import Listing, send_document
from apportion.allocator.daemon.http.exchanges import Exchange, WithSession
from apportion.proto.errors import Refusal, quote
from apportion.proto.mesos import endpoint_views as views
from apportion.proto.mesos.values import MESOS_VERSION, Json
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.queries import AgentView, FrameworkView, GetRoles, GetSummary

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
        "unreachable_slaves": gauges["agents_unreachable"],
        "flags": {},
        "slaves": Listing(reading.agent_pages(exchange.session), views.write_agent),
        "recovered_slaves": [],
        **await _frameworks(exchange),
        "orphan_tasks": [],
    }


async def _state_summary(exchange: Exchange) -> Json:
    tasks = await reading.all_tasks(exchange.session)
    on_agent = await reading.sort_work(tasks, attrgetter("agent_id"))
    of_framework = await reading.sort_work(tasks, attrgetter("framework_id"))

    def agent(view: AgentView) -> Json:
        return views.write_agent(view) | _summed_up(on_agent[view.spec.id], "framework_ids", "framework_id")

    def framework(view: FrameworkView) -> Json:
        return views.write_framework(view) | _summed_up(of_framework[view.id], "slave_ids", "agent_id")

    return {
        "hostname": exchange.master_info["hostname"],
        "slaves": Listing(reading.agent_pages(exchange.session), agent),
        "frameworks": Listing(reading.framework_pages(exchange.session), framework),
    }


def _summed_up(work: reading.Work, name: str, id_field: str) -> Json:
    """How many tasks are in each state, and the other parties to them. A pod is of no framework."""
    tasks = [*work.underway, *work.unreachable, *work.ended]
    counts = views.write_task_counts(Counter(map(attrgetter("state"), tasks)))
    return counts | {name: sorted(set(map(attrgetter(id_field), tasks)) - {PODS})}


async def _slaves(exchange: Exchange) -> Json:
    ids = tuple(exchange.request.query_params.getlist("slave_id"))
    agents = Listing(reading.agent_pages(exchange.session, ids), views.write_agent_in_full)
    return {"slaves": agents, "recovered_slaves": []}


async def _frameworks(exchange: Exchange) -> Json:
    session, only = exchange.session, exchange.request.query_params.get("framework_id")
    frameworks = [
        each for each in await reading.collect(reading.framework_pages(session)) if only in (None, each.id)
    ]
    work = await reading.sort_work(
        await reading.all_tasks(session, framework_id=only), attrgetter("framework_id")
    )
    offers = await reading.offers_by_framework(session, only)

    def spell(framework: FrameworkView) -> Json:
        own = work[framework.id]
        return views.write_framework(framework) | {
            "tasks": Listing(own.underway, views.write_task),
            "unreachable_tasks": Listing(own.unreachable, views.write_task),
            "completed_tasks": Listing(own.ended, views.write_task),
            "offers": Listing(offers[framework.id], views.write_offer),
            "executors": Listing(own.executors, views.write_executor),
        }

    listing = Listing(frameworks, spell, nested=True)
    return {"frameworks": listing, "completed_frameworks": [], "unregistered_frameworks": []}


async def _tasks(exchange: Exchange) -> Json:
    request = exchange.request
    limit, offset = _integer(request, "limit", _DEFAULT_TASK_LIMIT), max(_integer(request, "offset", 0), 0)
    filters = {name: request.query_params.get(name) for name in ("framework_id", "task_id")}
    tasks = await reading.all_tasks(exchange.session, **filters)
    if request.query_params.get("order") != "asc":
        tasks.reverse()
    return {"tasks": Listing(tasks[offset : None if limit < 0 else offset + limit], views.write_task)}


async def _roles(exchange: Exchange) -> Json:
    return {"roles": Listing(await exchange.session.call(GetRoles(shares=False)), views.write_role)}


def _integer(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name, default)
    try:
        return int(text)
    except ValueError:
        raise Refusal(f"{name} must be a whole number, not {quote(text)}") from None


def _document_route(path: str, build: Callable[[Exchange], Awaitable[Json]]) -> Route:
    async def respond(exchange: Exchange) -> None:
        await send_document(exchange, await build(exchange))

    return Route(path, WithSession(respond), methods=["GET", "POST"])  # tfmesos2 reads with POST.


routes = [
    # These two answer anyone, on a standby too: pymesos asks for the version without its credentials.
    Route("/health", _health),
    Route("/version", _version),
    _document_route("/state", _state),
    _document_route("/state-summary", _state_summary),
    _document_route("/slaves", _slaves),
    _document_route("/frameworks", _frameworks),
    _document_route("/tasks", _tasks),
    _document_route("/roles", _roles),
]
