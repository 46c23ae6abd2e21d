"""Starting from stored state and the configuration file."""

from functools import partial

from apportion.allocator.master import agents, frameworks, maintenance, roles
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.records import Agent
from apportion.allocator.master.stored import (
    RoleConfig,
    Stored,
    StoredAgent,
    StoredAllowList,
    StoredFramework,
    StoredMaintenance,
    StoredRemoval,
    StoredWeight,
)
from apportion.proto.messages.operators import Quota, SetQuotas, SetWeights

_SHARE_THAT_MAY_BE_MISSING = 0.2


def restore(cluster: Cluster, stored: Stored) -> None:
    allocator = cluster.allocator
    for role, record in stored.table("weight", StoredWeight):
        allocator.set_weight(role, record.weight)
    if quotas := [quota for _, quota in stored.table("quota", Quota)]:
        allocator.set_quotas(quotas)
    if allowed := stored.get("allow-list", StoredAllowList):
        maintenance.allow(cluster, allowed.hostnames)
    if planned := stored.get("maintenance", StoredMaintenance):
        cluster.schedule, cluster.down = planned.schedule, set(planned.down)
        cluster.unavailable = maintenance.by_hostname(planned.schedule)
    _restore_frameworks(cluster, stored)
    _restore_agents(cluster, stored)
    cluster.pods.restore(stored)


def configure(cluster: Cluster, stored: Stored, config: RoleConfig) -> None:
    """Apply what is new in the file since the last start, so that a restart undoes no operator's change."""
    before = stored.get("configured", RoleConfig) or RoleConfig()
    peer = Peer("configuration")
    weights = dict.fromkeys(before.weights.keys() - config.weights.keys(), 1.0)
    weights |= config.weights.items() - before.weights.items()
    if weights:
        roles.set_weights(cluster, peer, SetWeights(dict(sorted(weights.items()))))
    old, new = ({quota.role: quota for quota in each.quotas} for each in (before, config))
    if changed := [new.get(role, Quota(role)) for role in old | new if old.get(role) != new.get(role)]:
        roles.set_quotas(cluster, peer, SetQuotas(changed, force=True))
    cluster.store("configured", config)


def _restore_frameworks(cluster: Cluster, stored: Stored) -> None:
    removals = sorted(stored.table("removed-framework", StoredRemoval), key=lambda item: item[1].order)
    cluster.removed_frameworks = dict.fromkeys(framework_id for framework_id, _ in removals)
    for framework_id, record in stored.table("framework", StoredFramework):
        framework = frameworks.add(cluster, framework_id, record.spec, record.principal, active=False)
        # It was the daemon that went away, so even a framework with no timeout gets as long as an agent.
        frameworks.await_failover(cluster, framework, at_least=cluster.timeouts.agent)


def _restore_agents(cluster: Cluster, stored: Stored) -> None:
    cluster.departed = dict(stored.table("departed-agent", StoredAgent))
    for agent_id, record in stored.table("agent", StoredAgent):
        agent = Agent(record.spec, agents.describe(cluster, record.spec), record.principal, cluster.now)
        cluster.allocator.add_agent(agent.info, agents.recall(cluster, agent, record), active=False)
        cluster.agents[agent_id] = agent
        cluster.awaited.add(agent_id)
        agents.await_return(cluster, agent)
        cluster.pods.agent_changed(agent)
    if cluster.awaited:
        cluster.hold_back_above = int(len(cluster.awaited) * _SHARE_THAT_MAY_BE_MISSING)
        cluster.allocator.pause()
        cluster.after(cluster.timeouts.recovery, partial(agents.resume_offers, cluster))
        cluster.note("holding back offers", agents=len(cluster.awaited), at_most=cluster.timeouts.recovery)
