"""What becomes of the tasks on simulated agents. Events go in and reports come out; nothing is executed."""

import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Literal

from msgspec import Struct

from apportion.agents.simulators.simulation import later
from apportion.proto import limits
from apportion.proto.durations import check_seconds
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import AgentEvent, AgentTask, ForgetTask, KillTask, RunTask, TaskReport
from apportion.proto.messages.tasks import UNDERWAY, TaskSpec, TaskState

_SLEEP = re.compile(
    r"""\s*+(?:(?:/\S*/)?(?:ba|da)?sh\s++-c\s++)?(['"]?)(?:/\S*/)?sleep\s++"""
    r"""((?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?)([smhd]?)\s*+\1\s*+"""
)
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST_SLEEP_COMMAND = 200
# When a task that has no end of its own is to fail, it does so within this time.
_ENDLESS_FAILS_WITHIN = 10.0

_Next = Literal["running", "finished", "failed", "killed"]


@lru_cache(maxsize=4096)
def _sleep_seconds(command: str) -> float | None:
    match = _SLEEP.fullmatch(command)
    if match is None:
        return None
    seconds = float(match[2]) * _UNIT_SECONDS[match[3]]
    return seconds if seconds < limits.SECONDS / 2 else None


def duration_of(task: TaskSpec) -> float | None:
    """None for a task that runs until it is killed."""
    command = task.command or (task.executor.command if task.executor else "")
    return _sleep_seconds(command) if 0 < len(command) <= _LONGEST_SLEEP_COMMAND else None


class _Task(Struct, gc=False):
    agent_id: str
    framework_id: str
    role: str
    spec: TaskSpec
    state: TaskState


class Workload:
    def __init__(self, failure_rate: float, start_delay: float, seed: int) -> None:
        if not 0 <= failure_rate <= 1:
            raise Refusal(f"the failure rate must be from 0 to 1, not {failure_rate}")
        check_seconds(start_delay, "the start delay")
        self._failure_rate = failure_rate
        self._start_delay = start_delay
        self._seed = seed
        self._tasks: dict[str, dict[tuple[str, str], _Task]] = {}
        self._untimed: list[_Task] = []
        self._killed: list[_Task] = []
        self._timers: list[tuple[float, int, _Task, _Next]] = []
        self._timers_after_sweep = 0
        self._serials = count()

    def hear(self, event: AgentEvent) -> None:
        if isinstance(event, RunTask):
            self._add(_Task(event.agent_id, event.framework_id, event.role, event.task, "staging"))
        elif isinstance(event, ForgetTask):
            if task := self._tasks.get(event.agent_id, {}).pop((event.framework_id, event.task_id), None):
                task.state = "gone"
        elif isinstance(event, KillTask) and (
            task := self._tasks.get(event.agent_id, {}).get((event.framework_id, event.task_id))
        ):
            self._killed.append(task)

    def adopt(self, agent_id: str, task: AgentTask) -> None:
        """A task that its agent already has when it first registers."""
        self._add(_Task(agent_id, task.framework_id, task.role, task.task, task.state))

    def drop_agent(self, agent_id: str) -> None:
        for task in self._tasks.pop(agent_id, {}).values():
            task.state = "gone"

    def tasks_on(self, agent_id: str) -> tuple[AgentTask, ...]:
        tasks = self._tasks.get(agent_id, {}).values()
        return tuple(AgentTask(task.framework_id, task.role, task.spec, task.state) for task in tasks)

    def reports(self, now: float) -> Iterator[TaskReport]:
        """Every change of state that is due."""
        for task in self._killed:
            self._set_timer(now, task, "killed")
        for task in self._untimed:
            self._plan_next(task, now)
        self._killed, self._untimed = [], []
        timers = self._timers
        while timers and timers[0][0] <= now:
            due, _, task, state = heappop(timers)
            if task.state in UNDERWAY:
                task.state = state
                self._plan_next(task, due)
                message = "simulated failure" if state == "failed" else ""
                yield TaskReport(task.agent_id, task.framework_id, task.spec.task_id, state, message)
        self._sweep_timers()

    def next_deadline(self) -> float | None:
        timers = self._timers
        while timers and timers[0][2].state not in UNDERWAY:
            heappop(timers)
        return timers[0][0] if timers else None

    def _add(self, task: _Task) -> None:
        tasks = self._tasks.setdefault(task.agent_id, {})
        key = task.framework_id, task.spec.task_id
        if key in tasks:
            tasks[key].state = "gone"
        tasks[key] = task
        self._untimed.append(task)

    def _plan_next(self, task: _Task, now: float) -> None:
        if task.state in ("staging", "starting"):
            delay = self._start_delay and self._start_delay * self._draw(task, "delay")
            self._set_timer(later(now, delay) if delay else now, task, "running")
        elif task.state == "killing":
            self._set_timer(now, task, "killed")
        elif task.state == "running":
            seconds = duration_of(task.spec)
            if self._failure_rate and self._draw(task, "failure") < self._failure_rate:
                span = _ENDLESS_FAILS_WITHIN if seconds is None else seconds
                self._set_timer(later(now, span * self._draw(task, "lifetime")), task, "failed")
            elif seconds is not None:
                self._set_timer(later(now, seconds), task, "finished")

    def _set_timer(self, due: float, task: _Task, state: _Next) -> None:
        heappush(self._timers, (due, next(self._serials), task, state))

    def _sweep_timers(self) -> None:
        """Long tasks that were killed would otherwise stay here until their time came."""
        if len(self._timers) > 2 * self._timers_after_sweep + 1000:
            self._timers = [timer for timer in self._timers if timer[2].state in UNDERWAY]
            heapify(self._timers)
            self._timers_after_sweep = len(self._timers)

    def _draw(self, task: _Task, purpose: str) -> float:
        """From 0 to 1. A hash and not a generator, so that the order in which tasks arrive does not count."""
        key = f"{self._seed} {purpose} {task.role} {task.spec.task_id}"
        return int.from_bytes(blake2b(key.encode(errors="replace"), digest_size=6).digest()) / 2**48
