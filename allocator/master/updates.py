"""Telling a framework about its tasks."""

from functools import partial

from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.records import Framework, Task
from apportion.proto.durations import to_seconds
from apportion.proto.messages.frameworks import Update
from apportion.proto.messages.tasks import TaskState

_FIRST_RESEND_SECONDS = 10
_LONGEST_RESEND_SECONDS = 600
_KINDS_OF_LOST = frozenset(("dropped", "gone", "unreachable", "unknown"))


def tell(
    cluster: Cluster,
    framework: Framework,
    task_id: str,
    state: TaskState,
    reason: str,
    message: str,
    agent_id: str | None = None,
) -> None:
    """One of the master's own updates: sent once, and never acknowledged."""
    if state in _KINDS_OF_LOST and "PARTITION_AWARE" not in framework.spec.capabilities:
        state = "lost"
    update = Update(framework.id, task_id, state, to_seconds(cluster.now), agent_id, None, reason, message)
    cluster.send(framework.peer, update)


def enqueue(cluster: Cluster, framework: Framework, task: Task, reason: str = "", message: str = "") -> None:
    """Pass on the task's present state. It is sent after the earlier ones, and until acknowledged."""
    executor = task.spec.executor
    update = Update(
        framework.id,
        task.spec.task_id,
        task.state,
        to_seconds(cluster.now),
        task.agent.id,
        cluster.epoch.to_bytes(8) + next(cluster.serials).to_bytes(8),
        reason,
        message,
        executor.id if executor else None,
    )
    task.unacknowledged += (update,)
    if len(task.unacknowledged) == 1:
        send_first(cluster, framework, task)


def send_first(cluster: Cluster, framework: Framework, task: Task, wait: int = _FIRST_RESEND_SECONDS) -> None:
    """Does nothing while the framework is away: subscribing starts it again."""
    cluster.timers.cancel(task.resend)
    task.resend = None
    if task.unacknowledged and framework.peer is not None:
        cluster.send(framework.peer, task.unacknowledged[0])
        next_wait = min(wait * 2, _LONGEST_RESEND_SECONDS)
        task.resend = cluster.after(wait, partial(send_first, cluster, framework, task, next_wait))
