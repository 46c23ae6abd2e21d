"""An agent's life once it is known: changing, losing its connection, being drained and leaving."""

from functools import partial

from apportion.allocator.master import offers
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import checks
from apportion.allocator.master.records import Agent
from apportion.allocator.master.slices import Locked, Slices
from apportion.proto.durations import check_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import PODS, AgentRemoved, AgentSpec, UnregisterAgents, UpdateAgent
from apportion.proto.messages.frameworks import AgentLost
from apportion.proto.messages.operators import DeactivateAgent, DrainAgent, ReactivateAgent, RemoveAgent
from apportion.proto.messages.tasks import TaskState

_FLEET = 100
"""When more agents than this leave together, only frameworks with tasks or offers there are told."""


def unlocked(cluster: Cluster, agent_id: str) -> Slices[Agent | None]:
    """The agent with this id, if there still is one when no other work has it."""
    while (agent := cluster.agents.by_id.get(agent_id)) is not None and agent.locked:
        yield
    return agent


def for_operator(cluster: Cluster, agent_id: str) -> Slices[Agent]:
    yield from unlocked(cluster, agent_id)
    agent = cluster.agent(agent_id)
    if agent.spec.external:
        raise Refusal(f"agent {quote(agent_id)} is a node of an external cluster: use kubectl", "conflict")
    return agent


# Changing


def update(cluster: Cluster, peer: Peer, command: UpdateAgent) -> Slices[None]:
    spec = command.agent
    yield from unlocked(cluster, spec.id)
    agent = _registered_on(cluster, peer, spec.id)
    checks.check_agent(spec)
    checks.check_same_sort(agent.spec, spec)
    if cluster.machines.is_down(spec):
        raise Refusal(f"machine {quote(spec.hostname)} is down for maintenance", "conflict")
    change(cluster, agent, spec)


def change(cluster: Cluster, agent: Agent, spec: AgentSpec) -> None:
    """Also picks up a change in the maintenance schedule."""
    info = cluster.machines.describe(spec)
    if spec == agent.spec and info == agent.info:
        return
    total = cluster.agents.record_of(agent).total_with(spec.resources)
    if cluster.allocator.total_of(agent.id) not in total or info != agent.info:
        offers.rescind_on(cluster, agent)
    cluster.agents.change(agent, spec, info, total)


def review_activity(cluster: Cluster, agent: Agent) -> None:
    if cluster.agents.review_activity(agent):
        offers.rescind_on(cluster, agent)


# Losing its connection


def disconnect(cluster: Cluster, agent_id: str, peer: Peer, silent: bool) -> Slices[None]:
    """One whose peer fell `silent` has used up its timeout already."""
    agent = yield from unlocked(cluster, agent_id)
    if agent is None or agent.peer is not peer:
        return
    if agent.spec.external:
        yield from remove(cluster, agent, "gone", "its bridge has stopped", for_good=True)
    elif silent:
        yield from remove(cluster, agent, "unreachable", "it fell silent")
    else:
        cluster.agents.disconnect(agent)
        review_activity(cluster, agent)
        await_return(cluster, agent)


def await_return(cluster: Cluster, agent: Agent) -> None:
    cluster.agents.await_return(agent, partial(_time_out, cluster, agent))


def _time_out(cluster: Cluster, agent: Agent) -> None:
    def remove_unless_back() -> Slices[None]:
        while agent.locked:
            yield
        if agent.removal is timer:
            yield from remove(cluster, agent, "unreachable", "it did not come back in time")

    timer = agent.removal
    cluster.defer(remove_unless_back())


# Leaving


def unregister(cluster: Cluster, peer: Peer, command: UnregisterAgents) -> Slices[None]:
    agent_ids, partitioned = dict.fromkeys(command.agent_ids), cluster.absentees.partitioned
    for agent_id in agent_ids:
        if partitioned.get(agent_id) is not peer:
            _registered_on(cluster, peer, agent_id)
        yield
    for agent_id in agent_ids:
        agent = yield from unlocked(cluster, agent_id)
        if partitioned.get(agent_id) is peer:
            cluster.send(
                cluster.absentees.heal(agent_id), AgentRemoved(agent_id, _removal(agent_id, "it left"))
            )
            yield from give_up(cluster, cluster.absentees.take_unreachable(agent_id), "gone", "it left")
        elif agent is None or agent.peer is not peer:
            continue
        if agent is not None:
            yield from remove(cluster, agent, "gone", "it left", tell_all=len(agent_ids) <= _FLEET)
        yield


def remove_by_operator(cluster: Cluster, peer: Peer, command: RemoveAgent) -> Slices[None]:
    agent_id, absentees, why = command.agent_id, cluster.absentees, "an operator said so"
    state: TaskState = "gone_by_operator" if command.forever else "gone"
    yield from unlocked(cluster, agent_id)
    absent = agent_id in absentees.departed or agent_id in absentees.unreachable
    if not absent and agent_id in absentees.gone:
        return
    agent = None if absent else (yield from for_operator(cluster, agent_id))
    if command.forever:
        absentees.gone.add(agent_id)
        cluster.send(absentees.heal(agent_id), AgentRemoved(agent_id, _removal(agent_id, why)))
    if agent is not None:
        yield from remove(cluster, agent, state, why, for_good=True)
    else:
        absentees.take_departed(agent_id)
        yield from give_up(cluster, absentees.take_unreachable(agent_id), state, why)


def remove(
    cluster: Cluster,
    agent: Agent,
    state: TaskState,
    why: str,
    *,
    for_good: bool = False,
    tell_all: bool = True,
) -> Slices[None]:
    """Unless it goes for good, its reservations, volumes and deactivation wait for its return.

    The agent must not be locked. `state` is what becomes of its tasks.
    """
    with Locked(agent):
        cluster.send(agent.peer, AgentRemoved(agent.id, _removal(agent.id, why)))
        cluster.agents.disconnect(agent)
        concerned = {task.framework_id for task in agent.tasks.values()}
        concerned.update(offer.framework_id for offer in cluster.allocator.offers_on(agent.id))
        offers.rescind_on(cluster, agent)
        if state == "unreachable":
            cluster.absentees.mark_unreachable(agent)
        if agent.tasks:
            cluster.agents.review_activity(agent)
            yield from _lose_tasks(cluster, agent, state, why)
        if not (for_good or agent.spec.external):
            cluster.absentees.add_departed(cluster.agents.record_of(agent))
        cluster.agents.remove(agent)
    if tell_all and not agent.spec.external:
        concerned.update(cluster.frameworks.hearing_of_every_agent())
    for framework_id in sorted(concerned - {PODS}):
        if (framework := cluster.frameworks.by_id.get(framework_id)) is not None:
            cluster.send(framework.peer, AgentLost(framework_id, agent.id))
    cluster.note("agent removed", agent=agent.id, why=why)
    if state == "unreachable":
        yield from give_up(cluster, cluster.absentees.add_unreachable(agent), "unknown", "it stayed away")


def give_up(cluster: Cluster, unreachable: Agent | None, state: TaskState, why: str) -> Slices[None]:
    """End the tasks of an agent that was unreachable."""
    if unreachable is not None:
        yield from _lose_tasks(cluster, unreachable, state, why)


def _lose_tasks(cluster: Cluster, agent: Agent, state: TaskState, why: str) -> Slices[None]:
    reason = "agent_removed_by_operator" if state == "gone_by_operator" else "agent_removed"
    for task in list(agent.tasks.values()):
        cluster.tasks.lose(task, state, reason, _removal(agent.id, why))
        yield


def _removal(agent_id: str, why: str) -> str:
    return f"agent {agent_id} was removed: {why}"


def _registered_on(cluster: Cluster, peer: Peer, agent_id: str) -> Agent:
    agent = cluster.agent(agent_id)
    if agent.peer is not peer:
        raise Refusal(f"agent {quote(agent_id)} is not registered on this connection", "forbidden")
    return agent


# Deactivating and draining


def deactivate(cluster: Cluster, peer: Peer, command: DeactivateAgent) -> Slices[None]:
    agent = yield from for_operator(cluster, command.agent_id)
    cluster.agents.set_deactivated(agent, True, agent.drain, agent.max_grace_seconds)
    review_activity(cluster, agent)


def reactivate(cluster: Cluster, peer: Peer, command: ReactivateAgent) -> Slices[None]:
    agent = yield from for_operator(cluster, command.agent_id)
    if agent.drain and agent.underway:
        raise Refusal(f"agent {quote(agent.id)} is still draining", "conflict")
    cluster.agents.set_deactivated(agent, False, "")
    review_activity(cluster, agent)


def drain(cluster: Cluster, peer: Peer, command: DrainAgent) -> Slices[None]:
    check_seconds(command.max_grace_seconds or 0, "max_grace_seconds")
    agent = yield from for_operator(cluster, command.agent_id)
    cluster.agents.set_deactivated(
        agent, True, "remove" if command.remove else "keep", command.max_grace_seconds
    )
    review_activity(cluster, agent)
    with Locked(agent):
        yield from continue_drain(cluster, agent)


def continue_drain(cluster: Cluster, agent: Agent) -> Slices[None]:
    most = agent.max_grace_seconds
    for task in list(agent.tasks.values()):
        own = task.spec.grace_seconds
        cluster.tasks.stop(task, "agent_draining", most if most is None or own is None else min(own, most))
        yield
    if agent.drain == "remove" and not agent.tasks:
        cluster.defer(remove_if_drained(cluster, agent))


def remove_if_drained(cluster: Cluster, agent: Agent) -> Slices[None]:
    while agent.locked:
        yield
    if agent.drain == "remove" and not agent.tasks and not agent.awaited:
        yield from remove(cluster, agent, "gone", "it was drained", for_good=True)
