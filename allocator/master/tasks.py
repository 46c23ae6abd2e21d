"""A task's life. Its resources are freed when it ends; its id, when that has been acknowledged."""

from apportion.allocator.master import updates
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.records import Agent, Framework, RunningExecutor, Task
from apportion.proto.durations import to_seconds
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import PODS, ExecutorMessage, ForgetTask, KillTask, ReportTasks, RunTask
from apportion.proto.messages.frameworks import Acknowledge, Kill, MessageExecutor, Reconcile, Shutdown
from apportion.proto.messages.queries import TaskView
from apportion.proto.messages.tasks import UNDERWAY, TaskSpec, TaskState
from apportion.proto.resources import Resources

_PROGRESS = {"staging": 0, "starting": 1, "running": 2, "killing": 3}
_ENDED = len(_PROGRESS)
_MESSAGE_LENGTH = 4096


def track(
    cluster: Cluster, framework_id: str, role: str, agent: Agent, spec: TaskSpec, state: TaskState = "staging"
) -> Task:
    """Start to keep a task. The caller charges `charges` for it in the books."""
    now = cluster.now
    task = Task(next(cluster.serials), framework_id, role, agent, spec, state, now, now)
    agent.tasks[framework_id, spec.task_id] = task
    underway = state in UNDERWAY
    if framework_id != PODS:
        framework = cluster.frameworks[framework_id]
        framework.tasks[spec.task_id] = task
        framework.underway += underway
    if underway:
        cluster.task_states[state] += 1
        cluster.tasks[task.serial] = task
        agent.underway += 1
        if spec.executor:
            key = agent.id, framework_id, spec.executor.id
            cluster.executors.setdefault(key, RunningExecutor(spec.executor, role)).tasks += 1
    return task


def charges(cluster: Cluster, framework_id: str, agent: Agent, spec: TaskSpec) -> list[Resources]:
    """What a task that is not yet tracked will hold: its own, and its executor's if it is the first there."""
    executor = spec.executor
    if executor and executor.resources and (agent.id, framework_id, executor.id) not in cluster.executors:
        return [spec.resources, executor.resources]
    return [spec.resources]


def run(cluster: Cluster, task: Task) -> None:
    cluster.send(task.agent.peer, RunTask(task.agent.id, task.framework_id, task.role, task.spec))


def stop(cluster: Cluster, task: Task, reason: str = "") -> None:
    """Ask the agent to kill it. It holds its resources until the agent reports."""
    if task.underway:
        task.kill_reason = reason
        cluster.send(task.agent.peer, KillTask(task.agent.id, task.framework_id, task.spec.task_id))


def progress(cluster: Cluster, task: Task, state: TaskState, message: str = "") -> None:
    """Take the agent's word for a task's state. Repeats and steps backwards are ignored."""
    if _PROGRESS.get(state, _ENDED) <= _PROGRESS.get(task.state, _ENDED):
        return
    _change(cluster, task, state)
    if task.framework_id == PODS:
        if not task.underway:
            forget(cluster, task)
        cluster.pods.task_changed(task, message)
        return
    reason = task.kill_reason if state == "killed" else None
    updates.enqueue(cluster, cluster.frameworks[task.framework_id], task, reason or "", message)
    if state in ("failed", "killed"):
        for member in task.group or ():
            if member.kill_reason is None:
                stop(cluster, member)


def lose(cluster: Cluster, task: Task, state: TaskState, reason: str, message: str) -> None:
    """Give up on a task without its agent's word. One that has ended keeps its own ending."""
    if not task.underway:
        return
    _change(cluster, task, state)
    framework = cluster.frameworks.get(task.framework_id)
    if framework is not None:
        updates.tell(cluster, framework, task.spec.task_id, state, reason, message, task.agent.id)
    forget(cluster, task)
    if task.framework_id == PODS:
        cluster.pods.task_changed(task, message)


def abandon(cluster: Cluster, task: Task) -> None:
    """End a task and tell only its agent."""
    if task.underway:
        _change(cluster, task, "killed")
    forget(cluster, task)


def forget(cluster: Cluster, task: Task) -> None:
    agent, task_id = task.agent, task.spec.task_id
    cluster.timers.cancel(task.resend)
    task.group = None
    del agent.tasks[task.framework_id, task_id]
    cluster.send(agent.peer, ForgetTask(agent.id, task.framework_id, task_id))
    if agent.drain == "remove" and not agent.tasks:
        cluster.drained.append(agent)
    if task.framework_id != PODS:
        del cluster.frameworks[task.framework_id].tasks[task_id]


def view(task: Task) -> TaskView:
    times = to_seconds(task.launched_at), to_seconds(task.changed_at)
    return TaskView(task.serial, task.framework_id, task.role, task.agent.id, task.spec, task.state, *times)


def _change(cluster: Cluster, task: Task, state: TaskState) -> None:
    cluster.task_states[task.state] -= 1
    cluster.task_states[state] += 1
    task.state, task.changed_at = state, cluster.now
    if not task.underway:
        _release(cluster, task)
        cluster.ended_tasks.append(view(task))


def _release(cluster: Cluster, task: Task) -> None:
    agent, framework_id = task.agent, task.framework_id
    del cluster.tasks[task.serial]
    agent.underway -= 1
    if framework_id != PODS:
        cluster.frameworks[framework_id].underway -= 1
    cluster.allocator.finish(framework_id, task.role, agent.id, task.spec.resources)
    if task.spec.executor:
        key = agent.id, framework_id, task.spec.executor.id
        executor = cluster.executors[key]
        executor.tasks -= 1
        if not executor.tasks:
            del cluster.executors[key]
            if executor.spec.resources:
                cluster.allocator.finish(framework_id, executor.role, agent.id, executor.spec.resources)


def report(cluster: Cluster, peer: Peer, command: ReportTasks) -> None:
    for item in command.reports:
        agent = cluster.agents.get(item.agent_id)
        if agent is not None:
            peer.principal.check_owns(agent.principal, f"agent {quote(agent.id)}")
    for item in command.reports:
        # A report may cross the removal of its agent or task on the wire, and is then moot.
        if item.agent_id in peer.agent_ids:
            task = cluster.agents[item.agent_id].tasks.get((item.framework_id, item.task_id))
            if task is not None:
                progress(cluster, task, item.state, item.message[:_MESSAGE_LENGTH])


def acknowledge(cluster: Cluster, framework: Framework, command: Acknowledge) -> None:
    task = framework.tasks.get(command.task_id)
    if task is None or not task.unacknowledged or task.unacknowledged[0].uuid != command.uuid:
        return
    task.unacknowledged = task.unacknowledged[1:]
    if task.unacknowledged or task.underway:
        updates.send_first(cluster, framework, task)
    else:
        forget(cluster, task)


def kill(cluster: Cluster, framework: Framework, command: Kill) -> None:
    if command.task_id in framework.tasks:
        stop(cluster, framework.tasks[command.task_id])
    else:
        reconcile(cluster, framework, Reconcile(framework.id, (command.task_id,)))


def reconcile(cluster: Cluster, framework: Framework, command: Reconcile) -> None:
    for task_id in command.task_ids or framework.tasks:
        task = framework.tasks.get(task_id)
        if task is not None:
            updates.tell(cluster, framework, task_id, task.state, "reconciliation", "", task.agent.id)
        elif not cluster.awaited:  # Otherwise it may yet turn up, so there is no answer.
            updates.tell(cluster, framework, task_id, "unknown", "reconciliation", "the task is unknown")


def shut_down(cluster: Cluster, framework: Framework, command: Shutdown) -> None:
    for task in cluster.agent(command.agent_id).tasks.values():
        executor = task.spec.executor
        # As in Mesos, a task with a command has an executor of its own, named after it.
        executor_id = executor.id if executor else task.spec.task_id
        if task.framework_id == framework.id and executor_id == command.executor_id:
            stop(cluster, task, "executor_terminated")


def message_executor(cluster: Cluster, framework: Framework, command: MessageExecutor) -> None:
    agent = cluster.agent(command.agent_id)
    if agent.peer is None:
        raise Refusal(f"agent {quote(agent.id)} is not connected", "conflict")
    cluster.send(agent.peer, ExecutorMessage(agent.id, framework.id, command.executor_id, command.data))
