"""Reading the whole cluster through the paged queries, so that cycles run between the pages."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeVar

import trio

from apportion.allocator.daemon.http.documents import PAGE_ITEMS, NextPage
from apportion.allocator.daemon.session import Session
from apportion.proto.messages.base import Command
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.queries import (
    AgentView,
    FrameworkView,
    GetAgents,
    GetFrameworks,
    GetSummary,
    GetTasks,
    TaskView,
)
from apportion.proto.messages.tasks import UNDERWAY

_View = TypeVar("_View")
_TASKS_PER_PAGE = 2_000


def agent_pages(session: Session) -> NextPage[AgentView]:
    return _pages(session, lambda after: GetAgents(after, PAGE_ITEMS), attrgetter("spec.id"), "")


def framework_pages(session: Session) -> NextPage[FrameworkView]:
    return _pages(session, lambda after: GetFrameworks(after, PAGE_ITEMS), attrgetter("id"), "")


def _task_pages(session: Session, ended: bool) -> NextPage[TaskView]:
    return _pages(session, lambda after: GetTasks(after, _TASKS_PER_PAGE, ended), attrgetter("serial"), 0)


def _pages(
    session: Session,
    query: Callable[[Any], Command[list[_View]]],
    key: Callable[[_View], object],
    after: object,
) -> NextPage[_View]:
    async def next_page() -> list[_View]:
        nonlocal after
        page = await session.call(query(after))
        if page:
            after = key(page[-1])
        return page

    return next_page


async def select(next_page: NextPage[_View], wanted: Callable[[_View], bool]) -> list[_View]:
    selected: list[_View] = []
    while page := await next_page():
        selected += filter(wanted, page)
    return selected


async def all_tasks(
    session: Session, wanted: Callable[[TaskView], bool] = lambda task: True
) -> list[TaskView]:
    """Oldest first. One that ends while they are being read is listed once, as ended."""
    underway = await select(_task_pages(session, ended=False), wanted)
    ended = {task.serial: task for task in await select(_task_pages(session, ended=True), wanted)}
    tasks: list[TaskView] = []
    for start in range(0, len(underway), _TASKS_PER_PAGE):
        tasks += (task for task in underway[start : start + _TASKS_PER_PAGE] if task.serial not in ended)
        await trio.lowlevel.checkpoint()
    if ended:
        tasks += ended.values()
        tasks.sort(key=attrgetter("serial"))
    return tasks


@dataclass
class Work:
    """Tasks, sorted as Mesos lists them."""

    underway: list[TaskView] = field(default_factory=list)
    ended: list[TaskView] = field(default_factory=list)
    executors: list[TaskView] = field(default_factory=list)
    """One task of each running executor."""


async def sort_work(tasks: Sequence[TaskView], by: Callable[[TaskView], str]) -> defaultdict[str, Work]:
    groups: defaultdict[str, Work] = defaultdict(Work)
    executors = set()
    for count, task in enumerate(tasks, 1):
        work = groups[by(task)]
        if task.state not in UNDERWAY:
            work.ended.append(task)
        else:
            work.underway.append(task)
            executor = task.spec.executor
            if executor and (key := (task.agent_id, task.framework_id, executor.id)) not in executors:
                executors.add(key)
                work.executors.append(task)
        if count % _TASKS_PER_PAGE == 0:
            await trio.lowlevel.checkpoint()
    return groups


async def offers_by_framework(session: Session) -> defaultdict[str, list[Offer]]:
    offers: defaultdict[str, list[Offer]] = defaultdict(list)
    if (await session.call(GetSummary())).gauges["offers"]:
        next_page = agent_pages(session)
        while page := await next_page():
            for agent in page:
                for offer in agent.offers:
                    offers[offer.framework_id].append(offer)
    return offers
