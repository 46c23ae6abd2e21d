"""What a test makes go wrong."""

from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import agents, frameworks, tasks
from apportion.allocator.master.records import Agent
from apportion.allocator.master.slices import Slices
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages import faults
from apportion.proto.messages.agents import EndTask, RegisterAgain, TaskReport
from apportion.proto.messages.frameworks import Unsubscribed
from apportion.proto.messages.operators import RemoveAgent
from apportion.proto.names import check_id, check_length


def check_manual_clock(cluster: Cluster, what: str) -> None:
    if not cluster.manual_clock:
        raise Refusal(f"{what} can be scripted only on the manual clock: see --manual-clock", "conflict")


def end_task(cluster: Cluster, peer: Peer, command: faults.FinishTask | faults.FailTask) -> Slices[None]:
    check_length(command.message, "the message", limits.TEXT_LENGTH)
    check_length(command.reason, "the reason")
    while (task := tasks.find(cluster, command.task_id, command.framework_id)).agent.locked:
        yield
    agent, reason = task.agent, command.reason.lower().removeprefix("reason_")
    ids = agent.id, task.framework_id, task.spec.task_id
    if isinstance(command, faults.FailTask):
        if not 0 < (1 if command.exit_code is None else command.exit_code) < 256:
            raise Refusal(f"a failed task's exit code is from 1 to 255, not {command.exit_code}")
        ending = TaskReport(*ids, "failed", command.message, reason, command.exit_code, run=task.run)
    else:
        ending = TaskReport(*ids, "finished", command.message, reason, 0, run=task.run)

    if agent.id in cluster.absentees.partitioned and (task.underway or task.state == "unreachable"):
        cluster.send(cluster.absentees.partitioned[agent.id], EndTask(agent.id, ending))
        return  # The master hears of it when the agent is back.
    if not task.underway:
        raise Refusal(f"task {quote(command.task_id)} is {task.state} already", "conflict")
    _check_scriptable(cluster, agent)
    if agent.simulated:
        cluster.send(agent.peer, EndTask(agent.id, ending))
    else:
        cluster.tasks.stop(task)
    cluster.tasks.progress(task, ending)


def hold_updates(cluster: Cluster, peer: Peer, command: faults.HoldUpdates) -> None:
    check_manual_clock(cluster, "updates")
    check_id(command.task_id, "task id")
    if command.framework_id is not None:
        cluster.framework(command.framework_id)
    cluster.updates.hold(command.framework_id, command.task_id)


def release_updates(cluster: Cluster, peer: Peer, command: faults.ReleaseUpdates) -> None:
    if not cluster.updates.release(command.framework_id, command.task_id):
        raise Refusal(f"the updates of task {quote(command.task_id)} are not held", "conflict")
    for task in tasks.with_id(cluster, command.task_id, command.framework_id):
        if task.framework is not None:
            cluster.updates.send_first(task.framework, task)


def repeat_update(cluster: Cluster, peer: Peer, command: faults.RepeatUpdate) -> None:
    check_manual_clock(cluster, "updates")
    if tasks.with_id(cluster, command.task_id, command.framework_id):
        update = tasks.find(cluster, command.task_id, command.framework_id).last_sent
    else:
        endings = (
            each for each in reversed(cluster.updates.recent_endings) if each.task_id == command.task_id
        )
        update = next((each for each in endings if command.framework_id in (None, each.framework_id)), None)
    if update is None:
        raise Refusal(f"no update of an agent's has been sent about task {quote(command.task_id)}", "unknown")
    cluster.send(cluster.framework(update.framework_id).peer, update)


def partition(cluster: Cluster, peer: Peer, command: faults.Partition) -> Slices[None]:
    if command.agent_id in cluster.absentees.partitioned:
        raise Refusal(f"agent {quote(command.agent_id)} is partitioned already", "conflict")
    agent = yield from agents.for_operator(cluster, command.agent_id)
    if agent.peer is None:
        raise Refusal(f"agent {quote(agent.id)} is not connected: after a heal, settle first", "conflict")
    if not agent.simulated:
        raise Refusal(f"agent {quote(agent.id)} is not simulated, so it cannot be partitioned", "conflict")
    cluster.absentees.partition(agent.id, agent.peer)
    yield from agents.disconnect(cluster, agent.id, agent.peer, silent=False)


def heal(cluster: Cluster, peer: Peer, command: faults.Heal) -> None:
    if command.agent_id not in cluster.absentees.partitioned:
        raise Refusal(f"agent {quote(command.agent_id)} is not partitioned", "conflict")
    cluster.send(cluster.absentees.heal(command.agent_id), RegisterAgain(command.agent_id))


def lose_agent(cluster: Cluster, peer: Peer, command: faults.LoseAgent) -> Slices[None]:
    if command.agent_id not in cluster.absentees.partitioned:
        unreachable = cluster.absentees.unreachable.get(command.agent_id)
        _check_scriptable(cluster, unreachable or cluster.agent(command.agent_id))
    return agents.remove_by_operator(cluster, peer, RemoveAgent(command.agent_id, forever=True))


def drop_framework(cluster: Cluster, peer: Peer, command: faults.DropFramework) -> Slices[None]:
    check_manual_clock(cluster, "a framework's connection")
    while (framework := cluster.framework(command.framework_id)).locked:
        yield
    own = framework.peer
    if own is None:
        raise Refusal(f"framework {quote(framework.id)} is not connected", "conflict")
    why = "a test dropped the connection"
    if own is peer or own.lasting or own.simulates or own.agent_ids or len(own.framework_ids) > 1:
        cluster.send(own, Unsubscribed(framework.id, "dropped", why))
    else:
        cluster.hang_up(own, why)
    yield from frameworks.disconnect(cluster, framework, own)


def _check_scriptable(cluster: Cluster, agent: Agent) -> None:
    if agent.spec.external:
        raise Refusal(f"agent {quote(agent.id)} is a node of an external cluster", "conflict")
    if not agent.simulated:
        check_manual_clock(cluster, f"agent {quote(agent.id)} is not simulated, so it")
