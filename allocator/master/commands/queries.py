"""Read-only views of the cluster."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any, TypeVar

from sortedcontainers import SortedDict

from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import tasks
from apportion.allocator.master.commands.checks import check_page
from apportion.allocator.master.records import Agent, Framework, Task
from apportion.allocator.master.slices import Slices, chunks
from apportion.allocator.master.state.views import agent_load, agent_view, framework_view, task_view
from apportion.proto.durations import to_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages import queries as asked
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.changes import WatchCluster
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.operators import Quota
from apportion.proto.messages.why import Explanation, RoleStanding, Why, WhyRole
from apportion.proto.names import framework_id_of

_Item = TypeVar("_Item")
_View = TypeVar("_View")
_COUNTERS = (
    "cycles", "offers", "accepted", "declined", "rescinded", "agents_removed",
    "nominations", "backfills", "evictions",
)  # fmt: skip
_VIEWS_AT_ONCE = 50
_serial_of = attrgetter("serial")


def summary(cluster: Cluster, peer: Peer, query: asked.GetSummary) -> asked.Summary:
    agents = cluster.agents
    gauges = {
        "agents": len(agents),
        "agents_connected": agents.connected,
        "agents_active": agents.active,
        "agents_unreachable": len(cluster.absentees.unreachable),
        "frameworks": len(cluster.frameworks),
        "frameworks_connected": cluster.frameworks.connected,
        "offers": cluster.allocator.offer_count(),
        "filters": cluster.allocator.filter_count(),
        "nominations": cluster.pods.nominated(),
    }
    counters = {name: cluster.counters[name] for name in _COUNTERS}
    return asked.Summary(
        to_seconds(cluster.now), *cluster.allocator.totals(), gauges, counters, dict(cluster.tasks.states),
        agents.holding_back, to_seconds(cluster.started_at),
    )  # fmt: skip


def roles(cluster: Cluster, peer: Peer, query: asked.GetRoles) -> Slices[list[asked.RoleView]]:
    if query.limit is not None:
        check_page(query.limit)
    deserved = cluster.pods.deserved_shares() if query.shares else None
    yield
    listed, views = islice(cluster.allocator.roles_after(query.after, deserved), query.limit), []
    while some := list(islice(listed, _VIEWS_AT_ONCE)):
        views += some
        yield
    return views


def weights(cluster: Cluster, peer: Peer, query: asked.GetWeights) -> dict[str, float]:
    return dict(sorted(cluster.allocator.weights().items()))


def quotas(cluster: Cluster, peer: Peer, query: asked.GetQuotas) -> list[Quota]:
    return cluster.allocator.quotas()


def frameworks(cluster: Cluster, peer: Peer, query: asked.GetFrameworks) -> Slices[list[asked.FrameworkView]]:
    return _page(
        cluster.frameworks.by_id, query.after, query.limit, partial(framework_view, cluster.allocator)
    )


def agents(cluster: Cluster, peer: Peer, query: asked.GetAgents) -> Slices[list[asked.AgentView]]:
    if not query.ids:
        return (
            yield from _page(
                cluster.agents.by_id, query.after, query.limit, partial(agent_view, cluster.allocator)
            )
        )
    check_page(query.limit)
    views: list[asked.AgentView] = []
    for agent_id in sorted(set(query.ids)):
        if agent_id > query.after and agent_id in cluster.agents and len(views) < query.limit:
            views.append(agent_view(cluster.allocator, cluster.agents[agent_id]))
        yield
    return views


def unreachable_agents(
    cluster: Cluster, peer: Peer, query: asked.GetUnreachableAgents
) -> Slices[list[asked.UnreachableAgent]]:
    def view(agent: Agent) -> asked.UnreachableAgent:
        return asked.UnreachableAgent(agent.spec, to_seconds(agent.unreachable_at or 0))

    return _page(cluster.absentees.unreachable, query.after, query.limit, view)


def agent_loads(cluster: Cluster, peer: Peer, query: asked.GetAgentLoads) -> Slices[asked.AgentLoads]:
    def load(agent: Agent) -> tuple[str, int]:
        return agent.id, agent_load(cluster.allocator, agent)

    loads = dict((yield from _page(cluster.agents.by_id, query.after, query.limit, load)))
    return asked.AgentLoads(list(loads), list(loads.values()))


def offer_list(cluster: Cluster, peer: Peer, query: asked.GetOffers) -> Slices[list[Offer]]:
    check_page(query.limit)
    (first_framework, last_offer), only = query.after, query.framework_id
    page: list[Offer] = []
    for framework_id in list(cluster.frameworks.by_id.irange(first_framework)) if only is None else [only]:
        if framework_id in cluster.frameworks:
            outstanding = cluster.allocator.offers_of(framework_id)
            ids = sorted(outstanding)
            start = bisect_right(ids, last_offer) if framework_id == first_framework else 0
            page += map(outstanding.__getitem__, ids[start : start + query.limit - len(page)])
        if len(page) == query.limit:
            break
        yield
    return page


def task_list(cluster: Cluster, peer: Peer, query: asked.GetTasks) -> Slices[list[asked.TaskView]]:
    check_page(query.limit)
    if query.ended:
        ended = (view for view in cluster.tasks.ended if view.serial > query.after)
        return sorted((view for view in ended if _matches(query, view.agent_id, view)), key=_serial_of)[
            : query.limit
        ]
    listed = cluster.tasks.unreachable if query.unreachable else cluster.tasks.underway
    candidates = _narrowed_tasks(cluster, query)
    if candidates is None:
        return (yield from _page(listed, query.after, query.limit, task_view))
    views: list[asked.TaskView] = []
    for chunk in chunks(candidates[bisect_right(candidates, query.after, key=_serial_of) :]):
        views += (
            task_view(task)
            for task in chunk
            if task.serial in listed and _matches(query, task.agent.id, task)
        )
        if len(views) >= query.limit:
            break
        yield
    return views[: query.limit]


def maintenance(cluster: Cluster, peer: Peer, query: asked.GetMaintenance) -> asked.MaintenanceView:
    machines = cluster.machines
    return asked.MaintenanceView(
        machines.schedule, sorted(machines.down), cluster.allocator.inverse_answers()
    )


def why(cluster: Cluster, peer: Peer, query: Why) -> Slices[Explanation]:
    framework = cluster.frameworks.get(query.framework) or _named(cluster, query.framework)
    if "operator" not in peer.principal.may:
        peer.principal.check_part("framework")
        peer.principal.check_owns(framework.principal, f"framework {quote(query.framework)}")
    return cluster.allocator.why_in_slices(framework.id, cluster.pods.kept_room)


def why_role(cluster: Cluster, peer: Peer, query: WhyRole) -> RoleStanding:
    if "operator" not in peer.principal.may:
        peer.principal.check_part("framework")
        peer.principal.check_roles([query.role])
    return cluster.allocator.why_role(query.role, cluster.pods.deserved_shares())


def watch(cluster: Cluster, peer: Peer, command: WatchCluster) -> None:
    cluster.watch(peer, not command.stop)


def audit(cluster: Cluster, peer: Peer, query: asked.Audit) -> None:
    if not cluster.manual_clock:
        raise Refusal("an audit holds everything up, so it needs the manual clock", "conflict")
    try:
        cluster.allocator.audit()
    except AssertionError as error:
        raise Refusal(f"the books do not add up: {error}", "conflict") from error


def _page(
    items: SortedDict[Any, _Item], after: str | int, limit: int, view: Callable[[_Item], _View]
) -> Slices[list[_View]]:
    check_page(limit)
    views: list[_View] = []
    while keys := list(
        islice(items.irange(after, inclusive=(False, True)), min(_VIEWS_AT_ONCE, limit - len(views)))
    ):
        views += [view(items[key]) for key in keys]
        after = keys[-1]
        yield
    return views


def _narrowed_tasks(cluster: Cluster, query: asked.GetTasks) -> Sequence[Task] | None:
    """By serial, from the smallest index that the query allows. None if it asks for all."""
    if query.task_id is not None:
        return sorted(tasks.with_id(cluster, query.task_id, query.framework_id), key=_serial_of)
    if query.agent_id is not None:
        agent = (cluster.absentees.unreachable if query.unreachable else cluster.agents).get(query.agent_id)
        return list(agent.tasks.values()) if agent else []
    if query.framework_id is None:
        return None
    if query.framework_id == PODS:
        return list(cluster.tasks.of_pods.values())
    if (framework := cluster.frameworks.get(query.framework_id)) is None:
        return []
    return (
        sorted(framework.unreachable.values(), key=_serial_of)
        if query.unreachable
        else list(framework.tasks.values())
    )


def _matches(query: asked.GetTasks, agent_id: str, task: Task | asked.TaskView) -> bool:
    return (
        query.agent_id in (None, agent_id)
        and query.framework_id in (None, task.framework_id)
        and query.task_id in (None, task.spec.task_id)
    )


def _named(cluster: Cluster, name: str) -> Framework:
    names = {framework.id: framework.spec.name for framework in cluster.frameworks.values()}
    return cluster.framework(framework_id_of(name, names))
