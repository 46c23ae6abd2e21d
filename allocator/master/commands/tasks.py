"""What agents, frameworks and operators say about tasks and operations that have been launched."""

from msgspec.structs import replace

from apportion.allocator.master.access import Peer, Principal
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.logs import TaskRun
from apportion.allocator.master.records import Framework, Task
from apportion.allocator.master.slices import Slices, chunks
from apportion.allocator.master.state.runs import same_run
from apportion.allocator.master.state.views import task_view
from apportion.proto.durations import check_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import PODS, ExecutorMessage, ReportTasks
from apportion.proto.messages.frameworks import (
    Acknowledge,
    AcknowledgeOperation,
    AcknowledgeUpdates,
    Kill,
    MessageExecutor,
    OperationUpdate,
    Reconcile,
    ReconcileOperations,
    Shutdown,
)
from apportion.proto.messages.operators import StopTask

_FEW = 20
"""Enough that yielding after them costs next to nothing."""


def report(cluster: Cluster, peer: Peer, command: ReportTasks) -> Slices[None]:
    agents = cluster.agents.by_id
    for agent_id in sorted({item.agent_id for item in command.reports} - peer.agent_ids):
        if agent_id in agents:
            peer.principal.check_owns(agents[agent_id].principal, f"agent {quote(agent_id)}")
        yield
    for chunk in chunks(command.reports, _FEW):
        for item in chunk:
            # A report may cross the removal of its agent or task on the wire, and is then moot.
            while (agent := agents.get(item.agent_id)) is not None and agent.locked and agent.peer is peer:
                yield
            task = (
                agent.tasks.get((item.framework_id, item.task_id)) if agent and agent.peer is peer else None
            )
            if task is not None and (item.run == task.run or same_run(item.run, task.run)):
                cluster.tasks.progress(task, item)
        yield


def acknowledge(cluster: Cluster, framework: Framework, command: Acknowledge) -> None:
    cluster.tasks.acknowledge(framework, command.task_id, command.uuid)


def acknowledge_updates(cluster: Cluster, framework: Framework, command: AcknowledgeUpdates) -> Slices[None]:
    for chunk in chunks(command.updates, _FEW):
        for task_id, uuid in chunk:
            cluster.tasks.acknowledge(framework, task_id, uuid)
        yield


def kill(cluster: Cluster, framework: Framework, command: Kill) -> None:
    check_seconds(command.grace_seconds or 0, "grace_seconds")
    if command.task_id in framework.tasks:
        cluster.tasks.stop(framework.tasks[command.task_id], "", command.grace_seconds)
    else:
        _tell_state(cluster, framework, command.task_id)


def stop_by_operator(cluster: Cluster, peer: Peer, command: StopTask) -> None:
    check_seconds(command.grace_seconds or 0, "grace_seconds")
    task = find(cluster, command.task_id, command.framework_id)
    peer.principal.check_roles([task.role])
    if not task.underway:
        raise Refusal(f"task {quote(command.task_id)} is {task.state}, so it cannot be killed", "conflict")
    cluster.tasks.stop(task, "task_killed_by_operator", command.grace_seconds)


def reconcile(cluster: Cluster, framework: Framework, command: Reconcile) -> Slices[None]:
    for task_id in command.task_ids or [*framework.tasks, *framework.unreachable]:
        if command.task_ids or task_id in framework.tasks or task_id in framework.unreachable:
            _tell_state(cluster, framework, task_id)
        yield


def shut_down(cluster: Cluster, framework: Framework, command: Shutdown) -> Slices[None]:
    for task in list(cluster.agent(command.agent_id).tasks.values()):
        executor = task.spec.executor
        # As in Mesos, a task with a command has an executor of its own, named after it.
        executor_id = executor.id if executor else task.spec.task_id
        if task.framework is framework and executor_id == command.executor_id:
            cluster.tasks.stop(task, "executor_terminated")
        yield


def message_executor(cluster: Cluster, framework: Framework, command: MessageExecutor) -> None:
    agent = cluster.agent(command.agent_id)
    if agent.peer is None:
        raise Refusal(f"agent {quote(agent.id)} is not connected", "conflict")
    cluster.send(agent.peer, ExecutorMessage(agent.id, framework.id, command.executor_id, command.data))


def acknowledge_operation(cluster: Cluster, framework: Framework, command: AcknowledgeOperation) -> None:
    known = framework.operations.get(command.operation_id)
    if known is not None and known[0].uuid == command.uuid:
        cluster.updates.forget_operation(framework, command.operation_id)


def reconcile_operations(
    cluster: Cluster, framework: Framework, command: ReconcileOperations
) -> Slices[None]:
    for operation_id in command.operation_ids or list(framework.operations):
        if operation_id in framework.operations:
            answer = replace(framework.operations[operation_id][0], uuid=None)
        else:
            answer = OperationUpdate(
                framework.id, operation_id, "unknown", message="the operation is unknown"
            )
        cluster.updates.send_operation(framework, answer)
        yield


def with_id(cluster: Cluster, task_id: str, framework_id: str | None) -> list[Task]:
    """The tasks with this id that are not yet forgotten: of one framework, of pods, or of any."""
    found = [cluster.tasks.of_pods.get(task_id)] if not framework_id else []
    frameworks = cluster.frameworks.by_id
    for framework in frameworks.values() if framework_id is None else [frameworks.get(framework_id)]:
        if framework is not None:
            found.append(framework.tasks.get(task_id) or framework.unreachable.get(task_id))
    return [task for task in found if task is not None]


def find(cluster: Cluster, task_id: str, framework_id: str | None) -> Task:
    """The one task that a person means by this id."""
    found = with_id(cluster, task_id, framework_id)
    if not found and not framework_id:
        found = with_id(cluster, f"default/{task_id}", PODS)
    if len(found) > 1:
        found = [task for task in found if task.underway] or found
    if len(found) > 1:
        owners = ", ".join(sorted(quote(task.framework_id) for task in found[:5]))
        raise Refusal(
            f"{len(found)} tasks have the id {quote(task_id)}; give a framework's id: {owners}", "conflict"
        )
    if not found:
        raise Refusal(
            f"there is no task {quote(task_id)}: it has ended, or is not launched or placed yet", "unknown"
        )
    return found[0]


def latest_run(cluster: Cluster, principal: Principal, framework_id: str | None, task_id: str) -> TaskRun:
    """Of a framework's task, underway or recently ended, for its owner or an operator."""
    if known := [task for task in with_id(cluster, task_id, framework_id) if task.framework]:
        view = task_view(known[0] if len(known) == 1 else find(cluster, task_id, framework_id))
    else:
        ended = (each for each in reversed(cluster.tasks.ended) if each.spec.task_id == task_id)
        views = (each for each in ended if each.framework_id and framework_id in (None, each.framework_id))
        if (latest := next(views, None)) is None:
            raise Refusal(f"there is no task {quote(task_id)}", "unknown")
        view = latest
    if "framework" not in principal.may or (principal.name and view.principal != principal.name):
        if "operator" not in principal.may:
            raise Refusal(f"task {quote(task_id)} belongs to another principal", "forbidden")
        principal.check_roles([view.role])
    return TaskRun(view.framework_id, view.agent_id, view.run)


def _tell_state(cluster: Cluster, framework: Framework, task_id: str) -> None:
    cluster.reconciliation.answer(framework, task_id, cluster.agents.awaited > 0)
