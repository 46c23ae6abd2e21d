"""Allocator time. The clock decides when the actor runs timers and cycles."""

import math
import time
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import trio

from apportion.allocator.daemon.session import ReplyTo, Session
from apportion.proto.durations import to_nanos, to_seconds
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Command
from apportion.proto.messages.clock import Advance, ClockView, FollowClock, GetClock, Settle, StepDone

if TYPE_CHECKING:
    from apportion.allocator.daemon.actor import Actor


class Clock(ABC):
    manual: bool

    def __init__(self, allocation_interval: float) -> None:
        self._interval = allocation_interval

    @abstractmethod
    def now(self) -> int: ...

    @abstractmethod
    def catch_up(self, actor: "Actor") -> None:
        """Called before a step's commands."""

    @abstractmethod
    def takes(self, actor: "Actor", session: Session, command: Command[Any], reply_to: ReplyTo) -> bool:
        """Whether the clock deals with this command, now or later, in place of the master."""

    @abstractmethod
    def drive(self, actor: "Actor") -> float:
        """Called after a step's commands. Returns when, on Trio's clock, the next step is wanted."""

    @abstractmethod
    def forget(self, actor: "Actor", session: Session) -> None: ...

    def view(self) -> ClockView:
        return ClockView(to_seconds(self.now()), self.manual, self._interval)


class RealClock(Clock):
    """Unix time at the start, and monotonic from there."""

    manual = False

    def __init__(self, allocation_interval: float) -> None:
        super().__init__(allocation_interval)
        self._started = trio.current_time()
        self._origin = time.time_ns()
        self._settling: list[tuple[Session, ReplyTo]] = []

    def now(self) -> int:
        return self._origin + to_nanos(trio.current_time() - self._started)

    def catch_up(self, actor: "Actor") -> None:
        actor.master.set_time(self.now())

    def takes(self, actor: "Actor", session: Session, command: Command[Any], reply_to: ReplyTo) -> bool:
        kind = type(command)
        if kind is GetClock:
            actor.reply(session, reply_to, self.view())
        elif kind is Settle:
            self._settling.append((session, reply_to))
        elif kind in (Advance, FollowClock, StepDone):
            refusal = Refusal(
                "the clock is real: start the daemon with --manual-clock to move it", "conflict"
            )
            actor.reply(session, reply_to, refusal)
        else:
            return False
        return True

    def drive(self, actor: "Actor") -> float:
        master = actor.master
        due = master.next_deadline()
        actor.allocate(waited=0.0 if due is None else max(0.0, to_seconds(self.now() - due)))
        for session, reply_to in self._settling:
            actor.reply(session, reply_to, self.view())
        self._settling.clear()
        deadline = master.next_deadline()
        return math.inf if deadline is None else self._started + to_seconds(deadline - self._origin)

    def forget(self, actor: "Actor", session: Session) -> None:
        pass
