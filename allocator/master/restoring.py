"""Starting from stored state and the configuration file."""

from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import agents, frameworks
from apportion.allocator.master.records import Agent
from apportion.allocator.master.stored import (
    RoleConfig,
    Stored,
    StoredAgent,
    StoredFramework,
    StoredUnreachable,
)
from apportion.proto.messages.operators import Quota, SetQuotas, SetWeights
from apportion.proto.messages.tasks import TaskSpec


def restore(cluster: Cluster, stored: Stored) -> None:
    cluster.quotas.restore(stored)
    cluster.machines.restore(stored)
    cluster.absentees.restore(stored)
    _restore_frameworks(cluster, stored)
    _restore_agents(cluster, stored)
    _restore_unreachable(cluster, stored)


def save_all(cluster: Cluster) -> None:
    """Store all that `restore` reads."""
    for owner in (cluster.quotas, cluster.machines, cluster.absentees, cluster.frameworks, cluster.agents):
        owner.save_all()


def changes_in(config: RoleConfig, stored: Stored) -> list[SetWeights | SetQuotas]:
    """What is new in the file since the last start, so that a restart undoes no operator's change."""
    before = stored.get("configured", RoleConfig) or RoleConfig()
    changes: list[SetWeights | SetQuotas] = []
    weights = dict.fromkeys(before.weights.keys() - config.weights.keys(), 1.0)
    weights |= config.weights.items() - before.weights.items()
    if weights:
        changes.append(SetWeights(dict(sorted(weights.items()))))
    old, new = ({quota.role: quota for quota in each.quotas} for each in (before, config))
    if quotas := [new.get(role, Quota(role)) for role in old | new if old.get(role) != new.get(role)]:
        changes.append(SetQuotas(quotas, force=True))
    return changes


def _restore_frameworks(cluster: Cluster, stored: Stored) -> None:
    cluster.frameworks.removed.restore(stored)
    for framework_id, record in stored.table("framework", StoredFramework):
        framework = cluster.frameworks.add(framework_id, record.spec, record.principal, None, record.unproven)
        # It was the daemon that went away, so even a framework with no timeout gets as long as an agent.
        frameworks.await_failover(cluster, framework, at_least=cluster.timeouts.agent)


def _restore_agents(cluster: Cluster, stored: Stored) -> None:
    for agent_id, record in stored.table("agent", StoredAgent):
        spec = record.spec
        agent = Agent(
            agent_id, spec, cluster.machines.describe(spec), record.principal, cluster.now, awaited=True
        )
        record.apply_to(agent)
        cluster.agents.add(agent, record.total_with(spec.resources))
        agents.await_return(cluster, agent)
    cluster.agents.hold_back_offers()


def _restore_unreachable(cluster: Cluster, stored: Stored) -> None:
    for agent_id, record in sorted(
        stored.table("unreachable-agent", StoredUnreachable), key=lambda item: item[1].since
    ):
        info = cluster.machines.describe(record.spec)
        agent = Agent(agent_id, record.spec, info, "", cluster.now, unreachable_at=record.since, removed=True)
        for task in record.tasks:
            if (framework := cluster.frameworks.get(task.framework_id)) is not None:
                spec = TaskSpec(task.task_id, task.resources, name=task.name)
                cluster.tasks.track(
                    framework.id, task.role, agent, spec, "unreachable", framework.principal, None
                )
        cluster.absentees.add_unreachable(agent, save=False)
