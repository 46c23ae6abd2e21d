"""The registry of tasks. A task's resources are freed when it ends; its id, when that is acknowledged."""

from collections import defaultdict, deque
from collections.abc import Callable

from sortedcontainers import SortedDict

from apportion.allocator.master.records import Agent, Framework, RunningExecutor, Task
from apportion.allocator.master.slices import Slices
from apportion.allocator.master.state.context import Context
from apportion.allocator.master.state.frameworks import Frameworks
from apportion.allocator.master.state.reconciliation import Reconciliation
from apportion.allocator.master.state.runs import labelled, needs_labels
from apportion.allocator.master.state.updates import Updates
from apportion.allocator.master.state.views import task_view
from apportion.proto import limits
from apportion.proto.messages.agents import PODS, AgentTask, ForgetTask, KillTask, RunTask, TaskReport
from apportion.proto.messages.changes import TaskAdded, TaskUpdated
from apportion.proto.messages.queries import TaskView
from apportion.proto.messages.tasks import UNDERWAY, TaskSpec, TaskState
from apportion.proto.resources import Resources

_PROGRESS = {"staging": 0, "starting": 1, "running": 2, "killing": 3}
_ENDED = len(_PROGRESS)
_MESSAGE_LENGTH = 4096


class Tasks:
    on_drained: Callable[[Agent], None]
    """Called when an agent that is to be removed once empty has lost its last task."""

    def __init__(
        self, context: Context, frameworks: Frameworks, updates: Updates, reconciliation: Reconciliation
    ) -> None:
        self._context = context
        self._frameworks = frameworks
        self._updates = updates
        self._reconciliation = reconciliation
        self.underway: SortedDict[int, Task] = SortedDict()
        self.unreachable: SortedDict[int, Task] = SortedDict()
        """Only partition-aware frameworks have these. Both mappings are by serial."""
        self.ended: deque[TaskView] = deque(maxlen=limits.ENDED_TASKS)
        self.of_pods: dict[str, Task] = {}
        self.states: defaultdict[str, int] = defaultdict(int)
        """How many are underway or unreachable now, and how many have ended, in each state."""
        self.executors: dict[tuple[str, str, str], RunningExecutor] = {}
        """By agent id, framework id and executor id."""

    def charges(self, framework_id: str, agent: Agent, spec: TaskSpec) -> list[Resources]:
        """What a task that is not yet tracked will hold: its own, and its executor's if it is the first."""
        executor = spec.executor
        if executor and executor.resources and (agent.id, framework_id, executor.id) not in self.executors:
            return [spec.resources, executor.resources]
        return [spec.resources]

    def track(
        self,
        framework_id: str,
        role: str,
        agent: Agent,
        spec: TaskSpec,
        state: TaskState = "staging",
        principal: str = "",
        run: str | None = "",
    ) -> Task:
        """Start to keep a task, for which the caller charges in the books.

        It is a new run unless `run` names one, or is None for a task from before runs had identities.
        """
        context, underway = self._context, state in UNDERWAY
        serial, now = next(context.serials), context.now
        framework = None if framework_id == PODS else self._frameworks.by_id[framework_id]
        run = "" if run is None else run or f"{context.epoch}-{serial}"
        task = Task(
            serial, framework, framework_id, role, agent, spec, principal, run, state, underway, now, now
        )
        if framework is None:
            self.of_pods[spec.task_id] = task
        else:
            if spec.task_id in framework.unreachable:
                self.drop_unreachable(framework.unreachable[spec.task_id])
            (framework.unreachable if state == "unreachable" else framework.tasks)[spec.task_id] = task
            framework.underway += underway
            self._reconciliation.task_appeared(framework, spec.task_id)
        agent.tasks[framework_id, spec.task_id] = task
        if underway:
            self._take_up(task)
        elif state == "unreachable":
            self.unreachable[serial] = task
            self.states[state] += 1
        return task

    def send(self, task: Task) -> None:
        """Tell its agent to run it."""
        task.run = task.run or f"{self._context.epoch}-{task.serial}"
        agent = task.agent
        task.labelled = agent.wants_runs or needs_labels(task)
        spec = labelled(task) if task.labelled else task.spec
        self._context.send(agent.peer, RunTask(agent.id, task.framework_id, task.role, spec))

    def join_group(self, task: Task, group: list[Task]) -> None:
        """If one of a group fails or is killed, the others are killed."""
        task.group = group
        group.append(task)

    def stop(self, task: Task, reason: str = "", grace_seconds: float | None = None) -> None:
        """Ask its agent to kill it. It holds its resources until the agent reports."""
        if task.underway:
            task.kill_reason, task.grace_seconds = reason, grace_seconds
            order = KillTask(task.agent.id, task.framework_id, task.spec.task_id, grace_seconds, reason)
            self._context.send(task.agent.peer, order)

    def progress(self, task: Task, report: TaskReport | AgentTask) -> None:
        """Take the agent's word for a task's state. Repeats and steps backwards are ignored."""
        state = report.state
        if _PROGRESS.get(state, _ENDED) <= _PROGRESS.get(task.state, _ENDED):
            return
        self._hear(task, report, task.kill_reason if state == "killed" else None)
        self._change(task, state)
        if task.framework is None:
            if not task.underway:
                self.forget(task)
            self._context.pods.task_changed(task, task.message)
            return
        self._updates.enqueue(task.framework, task)
        if task.group and state in ("failed", "killed"):
            self._context.defer(self._stop_group(task.group.copy()))
            task.group.clear()

    def acknowledge(self, framework: Framework, task_id: str, uuid: bytes) -> None:
        task = framework.tasks.get(task_id)
        if task is not None and self._updates.acknowledge(framework, task, uuid):
            self.forget(task)

    def announce(self, task: Task, brought: AgentTask) -> None:
        """Tell a framework of a task that its agent has brought back."""
        assert task.framework is not None
        self._hear(task, brought, None)
        task.reason = task.reason or "agent_reregistered"
        self._updates.enqueue(task.framework, task)

    def lose(self, task: Task, state: TaskState, reason: str, message: str) -> None:
        """Give up on a task without its agent's word. One that has ended keeps its own ending."""
        if not task.underway and task.state != "unreachable":
            return
        framework = task.framework
        if state == "unreachable" and not (framework and framework.partition_aware):
            state = "lost"
        task.reason, task.message = reason, message
        self._change(task, state)
        if framework is not None:
            self._updates.tell(framework, task.spec.task_id, state, reason, message, agent=task.agent)
        if framework is not None and state == "unreachable":
            self._updates.abandon(task)
            framework.unreachable[task.spec.task_id] = framework.tasks.pop(task.spec.task_id)
            self.unreachable[task.serial] = task
        else:
            self.forget(task)
        if framework is None:
            self._context.pods.task_changed(task, message)

    def abandon(self, task: Task) -> None:
        """End a task and tell only its agent."""
        if task.underway or task.state == "unreachable":
            self._change(task, "killed")
        self.forget(task)

    def drop_unreachable(self, task: Task) -> None:
        """In silence, because the task is back, its id is used again, or its agent is given up."""
        self.states["unreachable"] -= 1
        task.state = "unknown"
        self.forget(task)

    def forget(self, task: Task) -> None:
        agent, framework, task_id = task.agent, task.framework, task.spec.task_id
        if agent.tasks.get((task.framework_id, task_id)) is not task:
            return
        del agent.tasks[task.framework_id, task_id]
        if task.resend is not None:
            self._updates.stop_resending(task)
        task.group = None
        if framework is None:
            del self.of_pods[task_id]
        elif task.serial in self.unreachable:
            del self.unreachable[task.serial], framework.unreachable[task_id]
        else:
            del framework.tasks[task_id]
        self.dismiss(agent, task.framework_id, task_id)
        if agent.drain == "remove" and not agent.tasks:
            self.on_drained(agent)

    def dismiss(self, agent: Agent, framework_id: str, task_id: str) -> None:
        """Tell an agent to forget a task."""
        agent.wants_runs = True
        self._context.send(agent.peer, ForgetTask(agent.id, framework_id, task_id))

    def reject(
        self, framework: Framework, spec: TaskSpec, state: TaskState, reason: str, message: str
    ) -> None:
        """A task that is not launched."""
        self.states[state] += 1
        self._updates.tell(framework, spec.task_id, state, reason, message, spec.agent_id)

    def _stop_group(self, members: list[Task]) -> Slices[None]:
        for member in members:
            if member.kill_reason is None:
                self.stop(member)
            yield

    def _hear(self, task: Task, report: TaskReport | AgentTask, reason: str | None) -> None:
        task.message, task.reason = (
            report.message[:_MESSAGE_LENGTH],
            reason or report.reason[: limits.NAME_LENGTH],
        )
        task.exit_code, task.signal = report.exit_code, report.signal

    def _change(self, task: Task, state: TaskState) -> None:
        self.states[task.state] -= 1
        self.states[state] += 1
        task.state, task.changed_at = state, self._context.now
        if state not in UNDERWAY:
            if task.underway:
                self._release(task)
            if state != "unreachable":
                self.ended.append(task_view(task))
        if self._context.watchers:
            self._context.publish(TaskUpdated(task_view(task)))

    def _take_up(self, task: Task) -> None:
        self.states[task.state] += 1
        self.underway[task.serial] = task
        task.agent.underway += 1
        if executor := task.spec.executor:
            key = task.agent.id, task.framework_id, executor.id
            self.executors.setdefault(key, RunningExecutor(executor, task.role)).tasks += 1
        if self._context.watchers:
            self._context.publish(TaskAdded(task_view(task)))

    def _release(self, task: Task) -> None:
        agent, framework_id, allocator = task.agent, task.framework_id, self._context.allocator
        del self.underway[task.serial]
        task.underway = False
        agent.underway -= 1
        if task.framework is not None:
            task.framework.underway -= 1
        allocator.finish(framework_id, task.role, agent.id, task.spec.resources)
        if task.spec.executor:
            key = agent.id, framework_id, task.spec.executor.id
            executor = self.executors[key]
            executor.tasks -= 1
            if not executor.tasks:
                del self.executors[key]
                if executor.spec.resources:
                    allocator.finish(framework_id, executor.role, agent.id, executor.spec.resources)
