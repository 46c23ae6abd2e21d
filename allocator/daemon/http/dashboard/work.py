"""The feeds that list pods, gangs, tasks and offers. Each reads only as far as it takes to fill one page."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, TypeVar, get_args

from msgspec.structs import asdict, replace

from apportion.allocator.daemon.http import reading
from apportion.allocator.daemon.http.dashboard.search import STATE, Term, read_terms, role_pairs, searchable
from apportion.allocator.daemon.session import Session
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.pods import GetPods, PodState, PodView
from apportion.proto.messages.queries import GetAgents, GetOffers, GetTasks, Query, TaskView
from apportion.proto.messages.tasks import UNDERWAY, TaskState
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import to_values

_View = TypeVar("_View")
_Row = dict[str, Any]
_Facts = tuple[Sequence[str], Sequence[tuple[str, str]]]

_ROWS = 15
_LARGEST_PAGE = 1000
_POD_STATES = get_args(PodState)
_POD_MARKS = ("nominated", "evicted")


async def pods(session: Session, words: str = "", after: str = "") -> object:
    terms = read_terms(words, (*_POD_STATES, *_POD_MARKS))
    exact = {term.key: term.value for term in terms if term.value not in _POD_MARKS}
    state: Any = exact.get(STATE)
    query = GetPods(_number(after), state=state, node=await _named_agent(session, terms) or "")
    found, more = await _first(session, query, ("serial",), terms, _pod_text)
    return {"rows": list(map(_pod_row, found)), "next": str(found[-1].serial) if more else None}


async def gangs(session: Session) -> object:
    """Those with a member that has not ended."""
    rows: dict[tuple[str, str], _Row] = {}
    next_page = reading.pages(session, GetPods(limit=_LARGEST_PAGE), "serial")
    while page := await next_page():
        for pod in page:
            if pod.gang and pod.ended_at is None:
                key = pod.id.partition("/")[0], pod.gang
                if key not in rows:
                    rows[key] = _pod_row(pod) | {"namespace": key[0], "members": Counter()}
                elif pod.state == "pending" and rows[key]["state"] != "pending":
                    rows[key] |= _pod_row(pod)  # A member that waits speaks for the gang.
                rows[key]["members"][pod.state] += 1
    return list(rows.values())


async def tasks(session: Session, words: str = "", after: str = "") -> object:
    """Those underway, unless the search names another state."""
    terms = read_terms(words, get_args(TaskState))
    exact = {term.key: term.value for term in terms}
    state = exact.get(STATE) or "running"
    query = GetTasks(
        _number(after),
        unreachable=state == "unreachable",
        ended=state != "unreachable" and state not in UNDERWAY,
        agent_id=await _named_agent(session, terms),
    )
    names = await _names_if_needed(session, terms)

    def text(task: TaskView) -> str:
        parts, pairs = task_facts(task, names)
        return searchable((task.state,), parts, [*pairs, ("agent", task.agent_id)])

    found, more = await _first(session, _narrowed(query, exact, names), ("serial",), terms, text)
    return {"rows": list(map(task_row, found)), "next": str(found[-1].serial) if more else None}


async def offers(session: Session, words: str = "", after: str = "") -> object:
    terms = read_terms(words, ())
    number, _, framework_id = after.partition(" ")
    names = await _names_if_needed(session, terms)
    query = _narrowed(
        GetOffers((framework_id, _number(number))), {term.key: term.value for term in terms}, names
    )

    def text(offer: Offer) -> str:
        return searchable((), (), [("agent", offer.agent.id), *_owner(offer.framework_id, offer.role, names)])

    found, more = await _first(session, query, ("framework_id", "id"), terms, text)
    return {
        "rows": list(map(offer_row, found)),
        "next": f"{found[-1].id} {found[-1].framework_id}" if more else None,
    }


async def framework_names(session: Session) -> dict[str, str]:
    return {each.id: each.spec.name for each in await reading.collect(reading.framework_pages(session))}


def task_facts(task: TaskView, framework_names: Mapping[str, str]) -> _Facts:
    """The names and the pairs by which a search finds it."""
    task_id = task.spec.task_id
    if task.framework_id == PODS:
        return (), [("task", task_id), *_pod_names(task_id), *role_pairs(task.role)]
    return (task.spec.name,), [("task", task_id), *_owner(task.framework_id, task.role, framework_names)]


def task_row(task: TaskView) -> _Row:
    return {
        "serial": task.serial,
        "id": task.spec.task_id,
        "framework": task.framework_id,
        "role": task.role,
        "agent": task.agent_id,
        "state": task.state,
        "message": task.message or task.reason,
        "resources": _amounts(task.spec.resources),
        "changed_at": task.changed_at,
    }


def offer_row(offer: Offer) -> _Row:
    return {
        "id": str(offer.id),  # It may be too large for a number in JavaScript.
        "framework": offer.framework_id,
        "role": offer.role,
        "agent": offer.agent.id,
        "resources": _amounts(offer.resources),
        "made_at": offer.made_at,
    }


async def _first(
    session: Session,
    query: Query[list[_View]],
    cursor: Sequence[str],
    terms: list[Term],
    text: Callable[[_View], str],
) -> tuple[list[_View], bool]:
    """A page of matches, and whether there are more. It asks for few at first, since most often all match."""
    found: list[_View] = []
    limit = _ROWS + 1
    while len(found) <= _ROWS:
        page = await session.call(replace(query, limit=limit))
        found += (
            view
            for view, about in zip(page, map(text, page), strict=True)
            if all(term.is_in(about) for term in terms)
        )
        if len(page) < limit:
            break
        query, limit = replace(query, after=attrgetter(*cursor)(page[-1])), min(8 * limit, _LARGEST_PAGE)
    return found[:_ROWS], len(found) > _ROWS


async def _named_agent(session: Session, terms: list[Term]) -> str | None:
    """If the search gives an agent's very id, only that agent's work needs reading."""
    ids = tuple(term.value for term in terms if term.key == "agent")
    known = await session.call(GetAgents(ids=ids)) if ids else []
    return known[0].spec.id if known else None


async def _names_if_needed(session: Session, terms: list[Term]) -> dict[str, str]:
    return await framework_names(session) if any(term.key in ("", "framework") for term in terms) else {}


def _narrowed(
    query: Query[list[_View]], exact: Mapping[str, str], names: Mapping[str, str]
) -> Query[list[_View]]:
    """To one framework's, if the search gives its id."""
    return replace(query, framework_id=exact["framework"]) if exact.get("framework") in names else query


def _owner(framework_id: str, role: str, names: Mapping[str, str]) -> list[tuple[str, str]]:
    return [("framework", framework_id), ("framework", names.get(framework_id, "")), *role_pairs(role)]


def _pod_names(pod_id: str) -> list[tuple[str, str]]:
    namespace, _, name = pod_id.partition("/")
    return [("pod", pod_id), ("pod", name), ("namespace", namespace)]


def _pod_text(pod: PodView) -> str:
    states = (pod.state, *["nominated"] * bool(pod.nominated), *["evicted"] * bool(pod.evictions))
    pairs = [*_pod_names(pod.id), *role_pairs(pod.role)]
    pairs += ((key, value) for key, value in (("gang", pod.gang), ("agent", pod.node)) if value)
    return searchable(states, (pod.reason,), pairs)


def _pod_row(pod: PodView) -> _Row:
    return asdict(pod) | {"resources": _amounts(pod.resources)}


def _amounts(resources: Resources) -> dict[str, float]:
    return to_values(resources.quantities())


def _number(cursor: str) -> int:
    try:
        return int(cursor or 0)
    except ValueError:
        raise Refusal(f"{quote(cursor)} is not where a page ended") from None
