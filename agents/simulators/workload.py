"""What becomes of the tasks on simulated agents. Events go in and reports come out; nothing is executed."""

from collections.abc import Iterator
from functools import partial
from hashlib import blake2b

from apportion.agents.client.agent_tasks import AgentTasks, LocalTask
from apportion.agents.simulators.scripts import ending_of
from apportion.proto.durations import check_seconds, to_nanos, to_seconds
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import AgentTask, KillTask, ReportedState, ReportTasks, TaskReport
from apportion.proto.messages.tasks import UNDERWAY
from apportion.proto.timers import Timers

# When a task that has no end of its own is to fail, it does so within this time.
_ENDLESS_FAILS_WITHIN = 10.0


class Workload:
    """A task's `handle` is the timer of its next change."""

    def __init__(self, failure_rate: float, start_delay: float, seed: int) -> None:
        if not 0 <= failure_rate <= 1:
            raise Refusal(f"the failure rate must be from 0 to 1, not {failure_rate}")
        check_seconds(start_delay, "the start delay")
        self._failure_rate = failure_rate
        self._start_delay = start_delay
        self._seed = seed
        self._timers = Timers()
        self._untimed: list[LocalTask] = []
        self._kills: list[tuple[LocalTask, KillTask]] = []
        self.tasks = AgentTasks(self._untimed.append, self._kill, self._cancel_timer)

    def adopt(self, agent_id: str, task: AgentTask) -> None:
        """A task that its agent already has when it first registers."""
        self._untimed.append(self.tasks.adopt(agent_id, task))

    def end(self, ending: TaskReport) -> None:
        if task := self.tasks.get(ending.agent_id, ending.framework_id, ending.task_id):
            self._cancel_timer(task)
            self.tasks.change(task, ending.state, ending.message, ending.reason, ending.exit_code)

    def reports(self, now: float) -> Iterator[ReportTasks]:
        """Every change of state that is due."""
        nanos = to_nanos(now)
        for task in self._untimed:
            self._plan(task, nanos)
        self._untimed.clear()
        self._fire_timers(nanos)  # A task's own end comes before a kill at the same instant.
        for task, order in self._kills:
            self._plan_kill(task, order, nanos)
        self._kills.clear()
        self._fire_timers(nanos)
        return self.tasks.take_reports()

    def next_deadline(self) -> float | None:
        deadline = self._timers.next_deadline()
        return None if deadline is None else to_seconds(deadline)

    def _plan(self, task: LocalTask, now: int) -> None:
        if task.state == "running":
            self._plan_ending(task, now)
        elif task.state == "killing":
            self.tasks.change(task, "killed")
        elif task.state in UNDERWAY and self._start_delay:
            start = now + to_nanos(self._start_delay * self._draw(task, "delay"))
            task.handle = self._timers.set(start, partial(self._start, task, start))
        elif task.state in UNDERWAY:
            self._start(task, now)

    def _start(self, task: LocalTask, now: int) -> None:
        self.tasks.change(task, "running")
        self._plan_ending(task, now)

    def _plan_ending(self, task: LocalTask, now: int) -> None:
        seconds, code = ending_of(task.spec) or (None, None)
        state: ReportedState = "failed" if code else "finished"
        message, reason, most = (
            f"Command exited with status {code}" if code else "",
            "",
            task.spec.max_runtime,
        )
        if self._failure_rate and self._draw(task, "failure") < self._failure_rate:
            seconds = (_ENDLESS_FAILS_WITHIN if seconds is None else seconds) * self._draw(task, "lifetime")
            state, message, code = "failed", "simulated failure", None
        if most is not None and (seconds is None or seconds > most):
            seconds, state, code = most, "failed", None
            message, reason = f"it reached its max_runtime of {most:g} s", "max_completion_time_reached"
        if seconds is not None:
            end = partial(self.tasks.change, task, state, message, reason, code)
            task.handle = self._timers.set(now + to_nanos(seconds), end)

    def _kill(self, task: LocalTask, order: KillTask) -> None:
        if task.state == "running":
            self._kills.append((task, order))
        else:
            self._cancel_timer(task)
            self.tasks.change(task, "killed")

    def _plan_kill(self, task: LocalTask, order: KillTask, now: int) -> None:
        """Only the victim of a preemption uses up its grace period."""
        deadline = now + to_nanos(order.grace_seconds or 0) if order.reason == "preempted" else now
        if task.state == "running" and (
            task.handle is None or task.handle.action is None or task.handle.deadline > deadline
        ):
            self._cancel_timer(task)
            task.handle = self._timers.set(deadline, partial(self.tasks.change, task, "killed"))

    def _fire_timers(self, now: int) -> None:
        while self._timers.fire_next(now):
            pass

    def _cancel_timer(self, task: LocalTask) -> None:
        self._timers.cancel(task.handle)

    def _draw(self, task: LocalTask, purpose: str) -> float:
        """From 0 to 1. A hash and not a generator, so that the order in which tasks arrive does not count."""
        key = f"{self._seed} {purpose} {task.role} {task.spec.task_id}"
        return int.from_bytes(blake2b(key.encode(errors="replace"), digest_size=6).digest()) / 2**48
