"""The feeds of the Agents panel: every agent's load, a search, and one agent in full."""

from collections import defaultdict
from collections.abc import Iterator

from apportion.allocator.daemon.http import reading
from apportion.allocator.daemon.http.dashboard import work
from apportion.allocator.daemon.http.dashboard.search import Term, read_terms, searchable
from apportion.allocator.daemon.http.documents import NextPage
from apportion.allocator.daemon.session import Session
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.queries import (
    AgentView,
    GetAgentLoads,
    GetAgents,
    GetTasks,
    GetUnreachableAgents,
    UnreachableAgent,
)
from apportion.proto.names import check_id
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import to_values

_STATES = (
    "connected", "disconnected", "unreachable", "active", "inactive", "deactivated", "draining", "drained",
    "cordoned",
)  # fmt: skip
_UNREACHABLE_STATES = ["unreachable", "inactive"]
_UNREACHABLE_LOAD = -2
_TENANT_KEYS = ("", "task", "pod", "framework", "role")
_LOADS_PER_PAGE = 2500
_SEARCHED_PER_PAGE = 1000
_WORK_SHOWN = 12


async def loads(session: Session) -> object:
    ids: list[str] = []
    used: list[int] = []
    while not len(ids) % _LOADS_PER_PAGE:
        page = await session.call(GetAgentLoads(ids[-1] if ids else "", _LOADS_PER_PAGE))
        if not page.ids:
            break
        ids += page.ids
        used += page.used
    away = [agent.spec.id for agent in await reading.collect(_unreachable_pages(session))]
    return {"ids": ids + away, "used": used + [_UNREACHABLE_LOAD] * len(away)}


async def search(session: Session, words: str = "") -> object:
    """An agent matches if each word is found in it, or in something that runs on it."""
    terms = read_terms(words, _STATES)
    met_by_work = await _terms_met_by_work(session, [term for term in terms if term.key in _TENANT_KEYS])

    def matches(spec: AgentSpec, states: list[str]) -> bool:
        text, met = _text(spec, states), met_by_work.get(spec.id, ())
        return all(term.is_in(text) or term in met for term in terms)

    found: list[str] = []
    next_page = reading.pages(session, GetAgents(limit=_SEARCHED_PER_PAGE), "spec.id")
    while page := await next_page():
        found += (agent.spec.id for agent in page if matches(agent.spec, _states(agent)))
    next_away = _unreachable_pages(session)
    while away := await next_away():
        found += (agent.spec.id for agent in away if matches(agent.spec, _UNREACHABLE_STATES))
    return {"ids": found}


async def agent(session: Session, id: str = "") -> object:
    check_id(id, "agent id")
    for view in await session.call(GetAgents(ids=(id,))):
        tasks = await session.call(GetTasks(limit=_WORK_SHOWN, agent_id=id))
        return _describe(view.spec, _states(view)) | {
            "total": to_values(view.total.quantities()),
            "used": to_values(view.used.quantities()),
            "offered": to_values(Resources.total(offer.resources for offer in view.offers).quantities()),
            "task_count": view.tasks,
            "tasks": list(map(work.task_row, tasks)),
            "offer_count": len(view.offers),
            "offers": list(map(work.offer_row, view.offers[:_WORK_SHOWN])),
            "maintenance": view.unavailability,
        }
    # No id lies between this cursor and the one wanted, because U+10FFFF is not printable.
    just_before = id[:-1] + chr(ord(id[-1]) - 1) + "\U0010ffff"
    for away in await session.call(GetUnreachableAgents(just_before, 1)):
        if away.spec.id == id:
            tasks = await session.call(GetTasks(limit=_WORK_SHOWN, agent_id=id, unreachable=True))
            rows = list(map(work.task_row, tasks))
            return _describe(away.spec, _UNREACHABLE_STATES) | {"since": away.since, "tasks": rows}
    raise Refusal(f"there is no agent {quote(id)}", "unknown")


async def _terms_met_by_work(session: Session, terms: list[Term]) -> dict[str, set[Term]]:
    met: dict[str, set[Term]] = defaultdict(set)
    if not terms:
        return met
    names = await work.framework_names(session)
    for unreachable in (False, True):
        next_page = reading.pages(
            session, GetTasks(limit=_SEARCHED_PER_PAGE, unreachable=unreachable), "serial"
        )
        while page := await next_page():
            for task in page:
                text = searchable((), *work.task_facts(task, names))
                met[task.agent_id].update(term for term in terms if term.is_in(text))
    return met


def _unreachable_pages(session: Session) -> NextPage[UnreachableAgent]:
    return reading.pages(session, GetUnreachableAgents(limit=_SEARCHED_PER_PAGE), "spec.id")


def _states(agent: AgentView) -> list[str]:
    """The first is the one that the tile counts it under."""
    if not agent.connected:
        states = ["disconnected", "inactive"]
    else:
        states = ["deactivated", "inactive", "connected"] if agent.deactivated else ["active", "connected"]
    return [*states, *filter(None, (agent.drain, "cordoned" * agent.spec.cordoned))]


def _describe(spec: AgentSpec, states: list[str]) -> dict[str, object]:
    tags = [
        *(f"{name}:{value}" for name, value in _attributes(spec)),
        *(f"{name}={value}" for name, value in spec.labels.items()),
        *(f"{taint.key}={taint.value}:{taint.effect}" for taint in spec.taints),
    ]
    shown = [state for state in states if state not in ("connected", "inactive")]
    return {"id": spec.id, "hostname": spec.hostname or spec.id, "states": shown, "tags": tags}


def _text(spec: AgentSpec, states: list[str]) -> str:
    pairs = [*_attributes(spec), *spec.labels.items()]
    for taint in spec.taints:
        pairs += (taint.key, taint.value), (taint.key, f"{taint.value}:{taint.effect}")
    return searchable(states, (spec.id, spec.hostname), pairs)


def _attributes(spec: AgentSpec) -> Iterator[tuple[str, str]]:
    return (
        (name, value if isinstance(value, str) else f"{value:.15g}")
        for name, value in spec.attributes.items()
    )
