"""Mesos' v1 operator API."""

from collections.abc import Awaitable, Callable
from functools import partial

from starlette.routing import Route

from apportion.allocator.daemon.http import quota, reading
from apportion.allocator.daemon.http.bodies import accepted_encoding, read_call
from apportion.allocator.daemon.http.documents import Listing, render, send_document
from apportion.allocator.daemon.http.endpoints import VERSION_INFO
from apportion.allocator.daemon.http.exchanges import Exchange, WithSession
from apportion.allocator.daemon.http.metrics import mesos_snapshot
from apportion.allocator.daemon.http.records import HEARTBEAT_SECONDS, RecordStream
from apportion.proto.errors import Code, Refusal
from apportion.proto.mesos import operator_views as views
from apportion.proto.mesos.encodings import JSON
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.operator_calls import read_operator_command
from apportion.proto.mesos.operator_events import write_change
from apportion.proto.mesos.scheduler_events import Dialect, write_offer
from apportion.proto.mesos.values import Json, tagged, write_window
from apportion.proto.messages.changes import WatchCluster
from apportion.proto.messages.operators import Maintenance, Operate, OperatorCommand
from apportion.proto.messages.queries import FrameworkView, GetMaintenance, GetRoles, InverseAnswer, TaskView

# Mesos answers 400 for what is unknown or in conflict, but for these calls.
_TOLD_APART: dict[Code, tuple[str, ...]] = {
    "unknown": ("MARK_AGENT_GONE",),
    "conflict": ("RESERVE_RESOURCES", "UNRESERVE_RESOURCES", "CREATE_VOLUMES", "DESTROY_VOLUMES"),
}


async def _serve(exchange: Exchange) -> None:
    kind, command = await read_call(exchange.request, "OperatorCall", _read)
    encoding = accepted_encoding(exchange.request)
    if command is not None:
        await _change(exchange, kind, command)
    elif kind == "SUBSCRIBE":
        await _subscribe(exchange)
    else:
        response = tagged(kind, **await _QUERIES[kind](exchange))
        await send_document(exchange, response, encoding, "OperatorResponse")


def _read(document: object) -> tuple[str, OperatorCommand | None]:
    call = Fields(document)
    kind = call.text("type")
    return kind, None if kind in _QUERIES or kind == "SUBSCRIBE" else read_operator_command(call)


async def _change(exchange: Exchange, kind: str, command: OperatorCommand) -> None:
    try:
        await exchange.session.call(command)
    except Refusal as refusal:
        if refusal.code in _TOLD_APART and kind not in _TOLD_APART[refusal.code]:
            refusal.code = "invalid"
        raise
    await exchange.answer(202 if isinstance(command, Operate) else 200)


async def _subscribe(exchange: Exchange) -> None:
    """Watching begins before the state is read: a change meanwhile may be told twice, but is not missed."""
    records, write_task = RecordStream(exchange, "OperatorEvent"), _task_writer(exchange)
    await exchange.session.call(WatchCluster())
    beating = not records.strict_reader  # Older releases of mesos-go know no HEARTBEAT on this stream.

    async def relay() -> None:
        interval = {"heartbeat_interval_seconds": HEARTBEAT_SECONDS} if beating else {}
        first = tagged("SUBSCRIBED", get_state=await _state(exchange), **interval)
        await records.write_encoded(await render(first, records.encoding, "OperatorEvent"))
        del first  # It holds every task, and the stream may last for months.
        while True:
            await (records.end_burst() if beating else records.flush())
            for event in await records.next_burst():
                if change := write_change(event, write_task):
                    await records.write(change)

    await records.run(relay)


def _task_writer(exchange: Exchange) -> Callable[[TaskView], Json]:
    return views.write_task_in_full if accepted_encoding(exchange.request) is JSON else views.write_task


async def _health(exchange: Exchange) -> Json:
    return {"healthy": True}


async def _version(exchange: Exchange) -> Json:
    return {"version_info": VERSION_INFO}


async def _master(exchange: Exchange) -> Json:
    return {"master_info": exchange.master_info, "start_time": exchange.entrance.started_at}


async def _metrics(exchange: Exchange) -> Json:
    snapshot = await mesos_snapshot(exchange.session, exchange.entrance.stats)
    return {
        "metrics": Listing(list(snapshot.items()), lambda metric: {"name": metric[0], "value": metric[1]})
    }


async def _state(exchange: Exchange) -> Json:
    work = await _all_work(exchange)
    return {
        "get_tasks": _list_tasks(exchange, work),
        "get_executors": _list_executors(work),
        "get_frameworks": await _frameworks(exchange),
        "get_agents": await _agents(exchange),
    }


async def _agents(exchange: Exchange) -> Json:
    return {"agents": Listing(reading.agent_pages(exchange.session), views.write_agent)}


async def _frameworks(exchange: Exchange) -> Json:
    offers = await reading.offers_by_framework(exchange.session)

    def spell(framework: FrameworkView) -> Json:
        held = Listing(offers[framework.id], partial(write_offer, dialect=Dialect()))
        return views.write_framework(framework) | {"offers": held}

    return {"frameworks": Listing(reading.framework_pages(exchange.session), spell, nested=True)}


async def _tasks(exchange: Exchange) -> Json:
    return _list_tasks(exchange, await _all_work(exchange))


async def _executors(exchange: Exchange) -> Json:
    return _list_executors(await _all_work(exchange))


async def _all_work(exchange: Exchange) -> reading.Work:
    return (await reading.sort_work(await reading.all_tasks(exchange.session), lambda task: "all"))["all"]


def _list_tasks(exchange: Exchange, work: reading.Work) -> Json:
    write_task = _task_writer(exchange)
    return {
        "tasks": Listing(work.underway, write_task),
        "unreachable_tasks": Listing(work.unreachable, write_task),
        "completed_tasks": Listing(work.ended, write_task),
    }


def _list_executors(work: reading.Work) -> Json:
    return {"executors": Listing(work.executors, views.write_executor)}


async def _roles(exchange: Exchange) -> Json:
    return {"roles": Listing(await exchange.session.call(GetRoles(shares=False)), views.write_role)}


async def _weights(exchange: Exchange) -> Json:
    return {"weight_infos": await quota.weight_infos(exchange.session)}


async def _quota(exchange: Exchange) -> Json:
    return {"status": await quota.quota_status(exchange.session)}


async def _schedule(exchange: Exchange) -> Json:
    def spell(window: Maintenance) -> Json:
        machines = Listing(window.hostnames, views.write_machine)
        return {"machine_ids": machines, "unavailability": write_window(window.unavailability)}

    schedule = (await exchange.session.call(GetMaintenance())).schedule
    return {"schedule": {"windows": Listing(schedule, spell, nested=True)}}


async def _maintenance_status(exchange: Exchange) -> Json:
    maintenance = await exchange.session.call(GetMaintenance())
    answers: dict[str, list[InverseAnswer]] = {}
    for answer in maintenance.answers:
        answers.setdefault(answer.hostname.lower(), []).append(answer)

    def spell(hostname: str) -> Json:
        statuses = list(map(views.write_inverse_answer, answers.get(hostname.lower(), ())))
        return {"id": views.write_machine(hostname), "statuses": statuses}

    down = set(maintenance.down)
    scheduled = [hostname for window in maintenance.schedule for hostname in window.hostnames]
    status = {
        "draining_machines": Listing([each for each in scheduled if each.lower() not in down], spell),
        "down_machines": Listing([each for each in scheduled if each.lower() in down], views.write_machine),
    }
    return {"status": status}


_QUERIES: dict[str, Callable[[Exchange], Awaitable[Json]]] = {
    "GET_HEALTH": _health,
    "GET_VERSION": _version,
    "GET_MASTER": _master,
    "GET_METRICS": _metrics,
    "GET_STATE": _state,
    "GET_AGENTS": _agents,
    "GET_FRAMEWORKS": _frameworks,
    "GET_TASKS": _tasks,
    "GET_EXECUTORS": _executors,
    "GET_ROLES": _roles,
    "GET_WEIGHTS": _weights,
    "GET_QUOTA": _quota,
    "GET_MAINTENANCE_SCHEDULE": _schedule,
    "GET_MAINTENANCE_STATUS": _maintenance_status,
}

routes = [Route("/api/v1", WithSession(_serve), methods=["POST"])]
