"""Telling frameworks about their tasks and operations, again and again until they acknowledge."""

from collections import deque
from functools import partial

from apportion.allocator.master.records import Agent, Framework, Task
from apportion.allocator.master.state.context import Context
from apportion.proto import limits
from apportion.proto.durations import SECOND, to_seconds
from apportion.proto.messages.frameworks import OperationUpdate, Update
from apportion.proto.messages.tasks import TaskState

_FIRST_RESEND_SECONDS = 10
_LONGEST_RESEND_SECONDS = 600
_KINDS_OF_LOST = frozenset(("dropped", "gone", "gone_by_operator", "unreachable", "unknown"))


class Updates:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.recent_endings: deque[Update] = deque(maxlen=limits.ENDED_TASKS if context.manual_clock else 0)
        """Acknowledged, and kept for a test to repeat, which takes the manual clock."""
        self._held: set[tuple[str | None, str]] = set()
        """By a test: a framework's id, or None for any, and a task's."""

    def tell(
        self,
        framework: Framework,
        task_id: str,
        state: TaskState,
        reason: str,
        message: str = "",
        agent_id: str | None = None,
        agent: Agent | None = None,
    ) -> None:
        """One of the master's own updates: sent once, and never acknowledged."""
        if state in _KINDS_OF_LOST and not framework.partition_aware:
            state = "lost"
        since = agent.unreachable_at if agent and state == "unreachable" else None
        update = Update(
            framework.id, task_id, state, self._context.seconds, agent.id if agent else agent_id,
            reason=reason, message=message, address=agent.spec.address if agent else "",
            unreachable_at=None if since is None else to_seconds(since),
        )  # fmt: skip
        self._context.send(framework.peer, update)

    def enqueue(self, framework: Framework, task: Task) -> None:
        """Pass on the task's present state. It is sent after the earlier ones, and until acknowledged."""
        context, executor, agent = self._context, task.spec.executor, task.agent
        update = Update(
            framework.id, task.spec.task_id, task.state, context.seconds, agent.id,
            context.new_uuid(), task.reason, task.message, executor.id if executor else None,
            task.exit_code, task.signal, agent.spec.address,
        )  # fmt: skip
        task.unacknowledged += (update,)
        if len(task.unacknowledged) == 1:
            self.send_first(framework, task)

    def send_first(self, framework: Framework, task: Task, wait: int = _FIRST_RESEND_SECONDS) -> None:
        """Does nothing while the framework is away: subscribing starts it again."""
        if task.resend is not None:
            self.stop_resending(task)
        if task.unacknowledged and framework.peer is not None and not (self._held and self._is_held(task)):
            context, task.last_sent = self._context, task.unacknowledged[0]
            context.send(framework.peer, task.last_sent)
            again = partial(self._send_again, framework, task, wait)
            task.resend = context.timers.set(context.now + wait * SECOND, again)

    def acknowledge(self, framework: Framework, task: Task, uuid: bytes) -> bool:
        """Returns whether the framework has now heard all that there will be to hear."""
        if not task.unacknowledged or task.unacknowledged[0].uuid != uuid:
            return False
        update, task.unacknowledged = task.unacknowledged[0], task.unacknowledged[1:]
        self.stop_resending(task)
        if task.unacknowledged:
            self.send_first(framework, task)
        if task.unacknowledged or task.underway:
            return False
        self.recent_endings.append(update)
        return True

    def stop_resending(self, task: Task) -> None:
        self._context.timers.cancel(task.resend)
        task.resend = None

    def abandon(self, task: Task) -> None:
        self.stop_resending(task)
        task.unacknowledged = ()

    def reported_state(self, task: Task) -> TaskState:
        """What reconciling answers, which must not jump ahead of the update in flight."""
        if not task.unacknowledged:
            return task.state
        if self._is_held(task):
            return task.last_sent.state if task.last_sent else "staging"
        return task.unacknowledged[0].state

    def hold(self, framework_id: str | None, task_id: str) -> None:
        self._held.add((framework_id, task_id))

    def release(self, framework_id: str | None, task_id: str) -> bool:
        """Returns whether anything was held. The caller has the updates sent."""
        found = {
            key for key in self._held if key[1] == task_id and framework_id in (None, key[0] or framework_id)
        }
        self._held -= found
        return bool(found)

    def send_operation(
        self, framework: Framework, update: OperationUpdate, wait: int = _FIRST_RESEND_SECONDS
    ) -> None:
        self._context.send(framework.peer, update)
        if update.uuid is not None:
            self.forget_operation(framework, update.operation_id)
            again = partial(self.send_operation, framework, update, _doubled(wait))
            timer = self._context.after(wait, again) if framework.peer else None
            framework.operations[update.operation_id] = update, timer

    def forget_operation(self, framework: Framework, operation_id: str) -> None:
        if operation_id in framework.operations:
            self._context.timers.cancel(framework.operations.pop(operation_id)[1])

    def _send_again(self, framework: Framework, task: Task, waited: int) -> None:
        self.send_first(framework, task, _doubled(waited))

    def _is_held(self, task: Task) -> bool:
        return (None, task.spec.task_id) in self._held or (task.framework_id, task.spec.task_id) in self._held


def _doubled(wait: int) -> int:
    return min(wait * 2, _LONGEST_RESEND_SECONDS)
