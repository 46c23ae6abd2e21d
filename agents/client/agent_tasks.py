"""The agent's side of a task's life, for simulated agents and real workers alike."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from apportion.proto.messages.agents import (
    AgentEvent,
    AgentTask,
    ForgetTask,
    KillTask,
    ReportedState,
    ReportTasks,
    RunTask,
    TaskReport,
)
from apportion.proto.messages.tasks import UNDERWAY, TaskSpec, TaskState, run_of

_REPORTS_PER_MESSAGE = 1000


class LocalTask(Struct, eq=False):
    """A task as its agent knows it."""

    agent_id: str
    framework_id: str
    role: str
    spec: TaskSpec
    state: TaskState = "staging"
    message: str = ""
    reason: str = ""
    exit_code: int | None = None
    signal: int | None = None
    handle: Any = None
    """For whoever runs it: a process, say, or a timer."""

    @property
    def run(self) -> str:
        return run_of(self.spec)


class AgentTasks:
    """The tasks of the agents on one connection. An ended task stays until the master says to forget it.

    `start` is called once for each run, and `kill` for each order to kill one that is underway. After
    `forget`, the task must be stopped if it still runs, and changes to it are no longer reported.
    """

    def __init__(
        self,
        start: Callable[[LocalTask], None],
        kill: Callable[[LocalTask, KillTask], None],
        forget: Callable[[LocalTask], None],
    ) -> None:
        self._start, self._kill, self._forget = start, kill, forget
        self._by_agent: dict[str, dict[tuple[str, str], LocalTask]] = {}
        self._reports: list[TaskReport] = []

    def hear(self, event: AgentEvent) -> None:
        if type(event) is RunTask:
            known = self.get(event.agent_id, event.framework_id, event.task.task_id)
            if known is None or not known.run or known.run != run_of(event.task):
                self._start(self._add(LocalTask(event.agent_id, event.framework_id, event.role, event.task)))
        elif type(event) is ForgetTask:
            if task := self._by_agent.get(event.agent_id, {}).pop((event.framework_id, event.task_id), None):
                self._drop(task)
        elif type(event) is KillTask:
            task = self.get(event.agent_id, event.framework_id, event.task_id)
            if task is not None and task.state in UNDERWAY:
                self._kill(task, event)

    def get(self, agent_id: str, framework_id: str, task_id: str) -> LocalTask | None:
        tasks = self._by_agent.get(agent_id)
        return tasks.get((framework_id, task_id)) if tasks else None

    def adopt(self, agent_id: str, task: AgentTask) -> LocalTask:
        """Add a task that the agent has from before it registered. `start` is not called."""
        outcome = task.state, task.message, task.reason, task.exit_code, task.signal
        return self._add(LocalTask(agent_id, task.framework_id, task.role, task.task, *outcome))

    def change(
        self,
        task: LocalTask,
        state: ReportedState,
        message: str = "",
        reason: str = "",
        exit_code: int | None = None,
        signal: int | None = None,
    ) -> None:
        """Note a change of state, to be reported. Nothing changes a task that has ended or is forgotten."""
        if task.state in UNDERWAY:
            task.state, task.message, task.reason = state, message, reason
            task.exit_code, task.signal = exit_code, signal
            ids = task.agent_id, task.framework_id, task.spec.task_id
            self._reports.append(TaskReport(*ids, state, message, reason, exit_code, signal, task.run))

    def take_reports(self) -> Iterator[ReportTasks]:
        """The changes since the last call. If they are lost, the next registration makes up for them."""
        reports, self._reports = self._reports, []
        starts = range(0, len(reports), _REPORTS_PER_MESSAGE)
        return (ReportTasks(reports[start : start + _REPORTS_PER_MESSAGE]) for start in starts)

    def on(self, agent_id: str) -> tuple[AgentTask, ...]:
        """What the agent brings when it registers."""
        return tuple(
            AgentTask(
                task.framework_id, task.role, task.spec, task.state,
                task.message, task.reason, task.exit_code, task.signal,
            )
            for task in self._by_agent.get(agent_id, {}).values()
        )  # fmt: skip

    def drop_agent(self, agent_id: str) -> None:
        """Forget all of its tasks, as after `AgentRemoved`."""
        for task in self._by_agent.pop(agent_id, {}).values():
            self._drop(task)

    def _add(self, task: LocalTask) -> LocalTask:
        tasks = self._by_agent.setdefault(task.agent_id, {})
        key = task.framework_id, task.spec.task_id
        if key in tasks:
            self._drop(tasks.pop(key))
        tasks[key] = task
        return task

    def _drop(self, task: LocalTask) -> None:
        task.state = "gone"
        self._forget(task)
