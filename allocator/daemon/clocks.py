"""Allocator time. The clock decides when the actor runs timers and cycles."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import trio

from apportion.allocator.core import Pace
from apportion.allocator.daemon.budget import Budget
from apportion.allocator.daemon.runner import Runner
from apportion.allocator.daemon.session import ReplyTo, Session
from apportion.allocator.master.slices import Slices
from apportion.proto.durations import to_nanos, to_seconds
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Command
from apportion.proto.messages.clock import Advance, ClockView, FollowClock, GetClock, Settle, StepDone
from apportion.proto.messages.faults import RestartMaster

CLOCK_COMMANDS = frozenset((GetClock, Advance, Settle, FollowClock, StepDone, RestartMaster))

_PASS_SECONDS = 0.05
_AGENTS_IN_A_STRIDE = 8


class Clock(ABC):
    manual: bool
    pace: Pace | None = None
    """None keeps every cycle whole, so that a run can be repeated."""

    def __init__(self, allocation_interval: float) -> None:
        self._interval = allocation_interval

    @abstractmethod
    def now(self) -> int | None:
        """None for the manual clock, whose time is a part of the master's state."""

    @abstractmethod
    def catch_up(self, runner: Runner) -> None:
        """Called before a step's commands."""

    @abstractmethod
    def takes(self, runner: Runner, session: Session, command: Command[Any], reply_to: ReplyTo) -> bool:
        """Whether the clock deals with this command, now or later, in place of the master."""

    @abstractmethod
    def drive(self, runner: Runner) -> float:
        """Called after a step's commands. Returns when, on Trio's clock, the next step is wanted."""

    def can_wait(self, runner: Runner) -> Iterable[Session]:
        """Those whose events need not go out with this step."""
        return ()

    def forget(self, runner: Runner, session: Session) -> Slices[None]:
        """Called when a session has closed, before the master hears of it."""
        yield from ()

    def _view(self, runner: Runner) -> ClockView:
        return ClockView(to_seconds(runner.master.now), self.manual, self._interval)


class RealClock(Clock):
    """Unix time at the start, and monotonic from there."""

    manual = False

    def __init__(self, allocation_interval: float) -> None:
        super().__init__(allocation_interval)
        self.pace = _strides_in_time
        self._started = trio.current_time()
        self._origin = time.time_ns()
        self._settling: list[tuple[Session, ReplyTo]] = []

    def now(self) -> int:
        return self._origin + to_nanos(trio.current_time() - self._started)

    def catch_up(self, runner: Runner) -> None:
        runner.master.set_time(self.now())

    def takes(self, runner: Runner, session: Session, command: Command[Any], reply_to: ReplyTo) -> bool:
        kind = type(command)
        if kind not in CLOCK_COMMANDS:
            return False
        if kind is GetClock:
            runner.reply(session, reply_to, self._view(runner))
        elif kind is Settle:
            runner.after_backlogs(partial(self._settling.append, (session, reply_to)))
        else:
            what = "restart it from within" if kind is RestartMaster else "move it"
            refusal = Refusal(
                f"the clock is real: start the daemon with --manual-clock to {what}", "conflict"
            )
            runner.reply(session, reply_to, refusal)
        return True

    def drive(self, runner: Runner) -> float:
        master = runner.master
        due = master.next_deadline()
        runner.allocate(waited=0.0 if due is None else max(0.0, to_seconds(self.now() - due)))
        if self._settling and not (master.allocating or runner.behind):
            for session, reply_to in self._settling:
                runner.reply(session, reply_to, self._view(runner))
            self._settling.clear()
        deadline = master.next_deadline()
        return math.inf if deadline is None else self._started + to_seconds(deadline - self._origin)


def _strides_in_time() -> Iterator[int]:
    budget = Budget(_PASS_SECONDS)
    yield _AGENTS_IN_A_STRIDE
    while not budget.spent():
        yield _AGENTS_IN_A_STRIDE
