"""Read-only views of the cluster."""

from collections.abc import Iterator
from heapq import nsmallest
from itertools import islice
from operator import attrgetter
from typing import Any, Literal, TypeVar

from msgspec.structs import replace
from sortedcontainers import SortedDict

from apportion.allocator.master import tasks
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.records import Agent, Framework
from apportion.proto import limits
from apportion.proto.durations import to_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.operators import Quota
from apportion.proto.messages.queries import (
    AgentLoads,
    AgentView,
    FrameworkView,
    GetAgentLoads,
    GetAgents,
    GetFrameworks,
    GetMaintenance,
    GetQuotas,
    GetRoles,
    GetSummary,
    GetTasks,
    GetWeights,
    MaintenanceView,
    RoleView,
    Summary,
    TaskView,
)
from apportion.proto.messages.why import Explanation, Why

_Item = TypeVar("_Item")
_COUNTERS = ("cycles", "offers", "accepted", "declined", "rescinded", "agents_removed")


def summary(cluster: Cluster, peer: Peer, query: GetSummary) -> Summary:
    agents, absent = len(cluster.agents), cluster.absent
    gauges = {
        "agents": agents,
        "agents_connected": agents - len(absent),
        "agents_active": agents - len(absent) - len(cluster.deactivated - absent),
        "frameworks": len(cluster.frameworks),
        "frameworks_connected": sum(each.peer is not None for each in cluster.frameworks.values()),
        "offers": cluster.allocator.offer_count(),
        "filters": cluster.allocator.filter_count(),
    }
    counters = {name: cluster.counters[name] for name in _COUNTERS}
    total, used, offered = cluster.allocator.totals()
    holding_back = cluster.hold_back_above is not None
    now = to_seconds(cluster.now)
    return Summary(now, total, used, offered, gauges, counters, dict(cluster.task_states), holding_back)


def roles(cluster: Cluster, peer: Peer, query: GetRoles) -> list[RoleView]:
    return cluster.allocator.roles()


def weights(cluster: Cluster, peer: Peer, query: GetWeights) -> dict[str, float]:
    return dict(cluster.allocator.weights())


def quotas(cluster: Cluster, peer: Peer, query: GetQuotas) -> list[Quota]:
    return cluster.allocator.quotas()


def frameworks(cluster: Cluster, peer: Peer, query: GetFrameworks) -> list[FrameworkView]:
    return [_framework_view(cluster, each) for each in _page(cluster.frameworks, query.after, query.limit)]


def agents(cluster: Cluster, peer: Peer, query: GetAgents) -> list[AgentView]:
    return [_agent_view(cluster, agent) for agent in _page(cluster.agents, query.after, query.limit)]


def agent_loads(cluster: Cluster, peer: Peer, query: GetAgentLoads) -> AgentLoads:
    page = list(_page(cluster.agents, query.after, query.limit))
    return AgentLoads([agent.id for agent in page], [_load(cluster, agent) for agent in page])


def task_list(cluster: Cluster, peer: Peer, query: GetTasks) -> list[TaskView]:
    if not query.ended:
        return [tasks.view(task) for task in _page(cluster.tasks, query.after, query.limit)]
    check_page(query.limit)
    later = (task for task in cluster.ended_tasks if task.serial > query.after)
    return nsmallest(query.limit, later, key=attrgetter("serial"))


def maintenance(cluster: Cluster, peer: Peer, query: GetMaintenance) -> MaintenanceView:
    return MaintenanceView(cluster.schedule, sorted(cluster.down), cluster.allocator.inverse_answers())


def why(cluster: Cluster, peer: Peer, query: Why) -> Explanation:
    framework = cluster.frameworks.get(query.framework) or _named(cluster, query.framework)
    if "operator" not in peer.principal.may:
        peer.principal.check_part("framework")
        peer.principal.check_owns(framework.principal, f"framework {quote(query.framework)}")
    return cluster.allocator.why(framework.id)


def check_page(limit: int) -> None:
    if not 0 < limit <= limits.PAGE_ITEMS:
        raise Refusal(f"a page holds from 1 to {limits.PAGE_ITEMS} items, not {limit}", "limit")


def _page(items: SortedDict[Any, _Item], after: str | int, limit: int) -> Iterator[_Item]:
    check_page(limit)
    return map(items.__getitem__, islice(items.irange(after, inclusive=(False, True)), limit))


def _named(cluster: Cluster, name: str) -> Framework:
    named = [framework for framework in cluster.frameworks.values() if framework.spec.name == name]
    if len(named) > 1:
        ids = ", ".join(framework.id for framework in named[:5])
        raise Refusal(f"{len(named)} frameworks are named {quote(name)}; give an id, such as {ids}")
    return named[0] if named else cluster.framework(name)


def _framework_view(cluster: Cluster, framework: Framework) -> FrameworkView:
    allocator = cluster.allocator
    share, used, offered, last_offer = allocator.framework_use(framework.id)
    return FrameworkView(
        id=framework.id,
        spec=replace(framework.spec, suppressed_roles=allocator.suppressed_roles(framework.id)),
        principal=framework.principal,
        connected=framework.peer is not None,
        subscribed_at=to_seconds(framework.subscribed_at),
        share=share,
        used=used,
        offered=offered,
        tasks=framework.underway,
        offers=len(allocator.offers_of(framework.id)),
        last_offer=last_offer,
    )


def _agent_view(cluster: Cluster, agent: Agent) -> AgentView:
    drain: Literal["", "draining", "drained"] = ""
    if agent.drain:
        drain = "draining" if agent.underway or agent.id in cluster.awaited else "drained"
    return AgentView(
        spec=agent.spec,
        total=cluster.allocator.total_of(agent.id),
        used=cluster.allocator.used_on(agent.id),
        offers=list(cluster.allocator.offers_on(agent.id)),
        connected=agent.peer is not None,
        deactivated=agent.deactivated,
        drain=drain,
        registered_at=to_seconds(agent.registered_at),
        tasks=agent.underway,
        unavailability=agent.info.unavailability,
    )


def _load(cluster: Cluster, agent: Agent) -> int:
    if not agent.active:
        return -1
    if not agent.underway:
        return 0
    total = cluster.allocator.total_of(agent.id).quantities()
    used = cluster.allocator.used_on(agent.id).quantities()
    return min(100, max((100 * used.get(name, 0) // units for name, units in total.items()), default=0))
