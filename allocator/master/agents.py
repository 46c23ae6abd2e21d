"""An agent's life once it is known: changing, losing its connection, being drained and leaving."""

from functools import partial

from apportion.allocator.master import offers, tasks
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.records import Agent
from apportion.allocator.master.stored import StoredAgent
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import PODS, AgentRemoved, AgentSpec, UnregisterAgents
from apportion.proto.messages.frameworks import AgentLost
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.messages.operators import DeactivateAgent, DrainAgent, ReactivateAgent, RemoveAgent
from apportion.proto.messages.tasks import TaskState
from apportion.proto.resources import NOTHING, Resources


def describe(cluster: Cluster, spec: AgentSpec) -> AgentInfo:
    hostname = spec.hostname or spec.id
    return AgentInfo(spec.id, hostname, spec.attributes, cluster.unavailable.get(hostname.lower()))


def registered_on(cluster: Cluster, peer: Peer, agent_id: str) -> Agent:
    agent = cluster.agent(agent_id)
    if agent.peer is not peer:
        raise Refusal(f"agent {quote(agent_id)} is not registered on this connection", "forbidden")
    return agent


def record_of(cluster: Cluster, agent: Agent) -> StoredAgent:
    total, registered = cluster.allocator.total_of(agent.id), agent.spec.resources
    conversions = (NOTHING, NOTHING) if total is registered else (registered - total, total - registered)
    return StoredAgent(agent.spec, agent.principal, *conversions, agent.deactivated, agent.drain)


def save(cluster: Cluster, agent: Agent) -> None:
    if cluster.durable:
        cluster.store(f"agent/{agent.id}", record_of(cluster, agent))


def total_of(record: StoredAgent, resources: Resources) -> Resources:
    """An agent's total if it had these resources, keeping its dynamic reservations and volumes."""
    if record.consumed not in resources:
        raise Refusal(
            f"agent {quote(record.spec.id)} no longer has {quote(str(record.consumed))}, which backs its "
            "reservations and volumes: undo those or remove the agent first",
            "conflict",
        )
    return resources - record.consumed + record.converted if record.consumed else resources


def recall(cluster: Cluster, agent: Agent, record: StoredAgent) -> Resources:
    """Give a fresh `Agent` what was kept about it. Returns its total."""
    agent.deactivated, agent.drain = record.deactivated, record.drain
    if agent.deactivated:
        cluster.deactivated.add(agent.id)
    return total_of(record, agent.spec.resources)


def _keep_departed(cluster: Cluster, agent: Agent) -> None:
    record = record_of(cluster, agent)
    if record.consumed or record.deactivated:
        cluster.departed[agent.id] = record
        cluster.store(f"departed-agent/{agent.id}", record)


def forget_departed(cluster: Cluster, agent_id: str) -> StoredAgent:
    cluster.store(f"departed-agent/{agent_id}", None)
    return cluster.departed.pop(agent_id)


def change(cluster: Cluster, agent: Agent, spec: AgentSpec) -> None:
    """Also picks up a change in the maintenance schedule."""
    old_total, info = cluster.allocator.total_of(agent.id), describe(cluster, spec)
    if spec == agent.spec and info == agent.info:
        return
    total = total_of(record_of(cluster, agent), spec.resources)
    if old_total not in total or info != agent.info:
        offers.rescind_on(cluster, agent)
    if total != old_total or info != agent.info:
        cluster.allocator.update_agent(
            agent.id, total if total != old_total else None, info if info != agent.info else None
        )
    agent.spec, agent.info = spec, info
    save(cluster, agent)
    cluster.pods.agent_changed(agent)


def connect(cluster: Cluster, agent: Agent, peer: Peer | None) -> None:
    if agent.peer is not None:
        agent.peer.agent_ids.remove(agent.id)
    cluster.timers.cancel(agent.removal)
    was_active = agent.active
    agent.peer = peer
    if peer is None:
        await_return(cluster, agent)
    else:
        peer.agent_ids.add(agent.id)
        cluster.absent.discard(agent.id)
    _follow_activity(cluster, agent, was_active)


def await_return(cluster: Cluster, agent: Agent) -> None:
    cluster.absent.add(agent.id)
    agent.removal = cluster.after(cluster.timeouts.agent, partial(_remove_overdue, cluster, agent))


def _remove_overdue(cluster: Cluster, agent: Agent) -> None:
    remove(cluster, agent, "unreachable", "it did not come back in time")


def _follow_activity(cluster: Cluster, agent: Agent, was_active: bool) -> None:
    if agent.active == was_active:
        return
    if agent.active:
        cluster.allocator.activate_agent(agent.id)
    else:
        cluster.allocator.deactivate_agent(agent.id)
        offers.rescind_on(cluster, agent)
    cluster.pods.agent_changed(agent)


def remove(
    cluster: Cluster, agent: Agent, task_state: TaskState, why: str, *, for_good: bool = False
) -> None:
    """Unless it goes for good, its reservations, volumes and deactivation wait for its return."""
    if not for_good:
        _keep_departed(cluster, agent)
    message = f"agent {agent.id} was removed: {why}"
    if agent.peer is not None:
        cluster.send(agent.peer, AgentRemoved(agent.id, message))
        agent.peer.agent_ids.remove(agent.id)
    agent.peer, agent.drain = None, ""
    cluster.timers.cancel(agent.removal)
    concerned = {task.framework_id for task in agent.tasks.values()}
    concerned.update(offer.framework_id for offer in cluster.allocator.offers_on(agent.id))
    offers.rescind_on(cluster, agent)
    for task in list(agent.tasks.values()):
        tasks.lose(cluster, task, task_state, "agent_removed", message)
    cluster.pods.agent_removed(agent)
    cluster.allocator.remove_agent(agent.id)
    for framework_id in sorted(concerned - {PODS}):
        cluster.send(cluster.frameworks[framework_id].peer, AgentLost(framework_id, agent.id))

    del cluster.agents[agent.id]
    cluster.absent.discard(agent.id)
    cluster.deactivated.discard(agent.id)
    stop_awaiting(cluster, agent)
    cluster.store(f"agent/{agent.id}", None)
    cluster.counters["agents_removed"] += 1
    cluster.note("agent removed", agent=agent.id, why=why)


def stop_awaiting(cluster: Cluster, agent: Agent) -> None:
    cluster.awaited.discard(agent.id)
    if cluster.hold_back_above is not None and len(cluster.awaited) <= cluster.hold_back_above:
        resume_offers(cluster)


def resume_offers(cluster: Cluster) -> None:
    if cluster.hold_back_above is not None:
        cluster.hold_back_above = None
        cluster.allocator.resume()
        cluster.allocator.trigger()
        cluster.note("offers resumed", agents_missing=len(cluster.awaited))


def unregister(cluster: Cluster, peer: Peer, command: UnregisterAgents) -> None:
    for agent in [registered_on(cluster, peer, agent_id) for agent_id in dict.fromkeys(command.agent_ids)]:
        remove(cluster, agent, "gone", "it left")


def remove_by_operator(cluster: Cluster, peer: Peer, command: RemoveAgent) -> None:
    if command.agent_id in cluster.departed:
        forget_departed(cluster, command.agent_id)
    else:
        remove(cluster, cluster.agent(command.agent_id), "gone", "an operator said so", for_good=True)


def deactivate(cluster: Cluster, peer: Peer, command: DeactivateAgent) -> None:
    _set_deactivated(cluster, cluster.agent(command.agent_id), True)


def reactivate(cluster: Cluster, peer: Peer, command: ReactivateAgent) -> None:
    agent = cluster.agent(command.agent_id)
    if agent.drain and agent.underway:
        raise Refusal(f"agent {quote(agent.id)} is still draining", "conflict")
    agent.drain = ""
    _set_deactivated(cluster, agent, False)


def drain(cluster: Cluster, peer: Peer, command: DrainAgent) -> None:
    agent = cluster.agent(command.agent_id)
    agent.drain = "remove" if command.remove else "keep"
    _set_deactivated(cluster, agent, True)
    continue_drain(cluster, agent)


def continue_drain(cluster: Cluster, agent: Agent) -> None:
    for task in agent.tasks.values():
        tasks.stop(cluster, task, "agent_draining")
    if agent.drain == "remove" and not agent.tasks and agent.id not in cluster.awaited:
        cluster.drained.append(agent)


def remove_drained(cluster: Cluster) -> None:
    while cluster.drained:
        agent = cluster.drained.pop()
        if agent.drain == "remove" and not agent.tasks:
            remove(cluster, agent, "gone", "it was drained", for_good=True)


def _set_deactivated(cluster: Cluster, agent: Agent, deactivated: bool) -> None:
    was_active = agent.active
    agent.deactivated = deactivated
    (cluster.deactivated.add if deactivated else cluster.deactivated.discard)(agent.id)
    _follow_activity(cluster, agent, was_active)
    save(cluster, agent)
