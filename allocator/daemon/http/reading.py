"""Reading the whole cluster through the paged queries, so that cycles run between the pages."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeVar

import trio
from msgspec.structs import replace

from apportion.allocator.daemon.http.documents import PAGE_ITEMS, NextPage
from apportion.allocator.daemon.session import Session
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.queries import (
    AgentView,
    FrameworkView,
    GetAgents,
    GetFrameworks,
    GetOffers,
    GetTasks,
    Query,
    TaskView,
)
from apportion.proto.messages.tasks import UNDERWAY

_View = TypeVar("_View")
_TASKS_PER_PAGE = 2_000


def pages(session: Session, first: Query[list[_View]], *cursor: str) -> NextPage[_View]:
    """`cursor` names what of a page's last item the next query takes as `after`."""
    query: Any = first
    key = attrgetter(*cursor)

    async def next_page() -> list[_View]:
        nonlocal query
        page: list[_View] = await session.call(query) if query else []
        query = replace(query, after=key(page[-1])) if page and len(page) == query.limit else None
        return page

    return next_page


def agent_pages(session: Session, ids: tuple[str, ...] = ()) -> NextPage[AgentView]:
    return pages(session, GetAgents(limit=PAGE_ITEMS, ids=ids), "spec.id")


def framework_pages(session: Session) -> NextPage[FrameworkView]:
    return pages(session, GetFrameworks(limit=PAGE_ITEMS), "id")


async def collect(next_page: NextPage[_View]) -> list[_View]:
    items: list[_View] = []
    while page := await next_page():
        items += page
    return items


async def all_tasks(session: Session, **filters: Any) -> list[TaskView]:
    """Oldest first. One that ends or is cut off while they are being read is listed once, as it was last."""
    tasks: dict[int, TaskView] = {}
    underway = GetTasks(limit=_TASKS_PER_PAGE, **filters)
    for query in (underway, replace(underway, unreachable=True), replace(underway, ended=True)):
        next_page = pages(session, query, "serial")
        while page := await next_page():
            tasks.update((task.serial, task) for task in page)
    return [tasks[serial] for serial in sorted(tasks)]


@dataclass
class Work:
    """Tasks, sorted as Mesos lists them."""

    underway: list[TaskView] = field(default_factory=list)
    unreachable: list[TaskView] = field(default_factory=list)
    ended: list[TaskView] = field(default_factory=list)
    executors: list[TaskView] = field(default_factory=list)
    """One task of each running executor."""


async def sort_work(tasks: Sequence[TaskView], by: Callable[[TaskView], str]) -> defaultdict[str, Work]:
    groups: defaultdict[str, Work] = defaultdict(Work)
    executors = set()
    for count, task in enumerate(tasks, 1):
        work = groups[by(task)]
        if task.state not in UNDERWAY:
            (work.unreachable if task.state == "unreachable" else work.ended).append(task)
        else:
            work.underway.append(task)
            executor = task.spec.executor
            if executor and (key := (task.agent_id, task.framework_id, executor.id)) not in executors:
                executors.add(key)
                work.executors.append(task)
        if count % _TASKS_PER_PAGE == 0:
            await trio.lowlevel.checkpoint()
    return groups


async def offers_by_framework(session: Session, only: str | None = None) -> defaultdict[str, list[Offer]]:
    offers: defaultdict[str, list[Offer]] = defaultdict(list)
    next_page = pages(session, GetOffers(framework_id=only), "framework_id", "id")
    while page := await next_page():
        for offer in page:
            offers[offer.framework_id].append(offer)
    return offers
