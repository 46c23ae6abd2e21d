"""Time that moves only on request, from deadline to deadline, with simulators kept in step."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import trio

from apportion.allocator.daemon.budget import Budget
from apportion.allocator.daemon.clocks import CLOCK_COMMANDS, Clock
from apportion.allocator.daemon.followers import Followers
from apportion.allocator.daemon.runner import Runner
from apportion.allocator.daemon.session import ReplyTo, Session
from apportion.allocator.master.slices import Slices
from apportion.proto import limits
from apportion.proto.durations import check_seconds, to_nanos, to_seconds
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Command
from apportion.proto.messages.clock import Advance, FollowClock, GetClock, Settle, StepDone
from apportion.proto.messages.faults import RestartMaster


@dataclass(slots=True)
class _Request:
    """To settle, after moving the clock or restarting the master."""

    session: Session
    reply_to: ReplyTo
    command: Advance | Settle | RestartMaster
    remaining: int
    ready: bool = False
    """Whether all that others sent before it has been applied."""
    restarted: bool = False
    steps_without_time: int = 0


class ManualClock(Clock):
    manual = True

    def __init__(self, allocation_interval: float, settle_timeout: float) -> None:
        super().__init__(allocation_interval)
        self._timeout = settle_timeout
        self._requests: deque[_Request] = deque()
        self._followers = Followers()
        self._give_up_at = math.inf

    def now(self) -> None:
        return None

    def catch_up(self, runner: Runner) -> None:
        pass

    def takes(self, runner: Runner, session: Session, command: Command[Any], reply_to: ReplyTo) -> bool:
        if type(command) not in CLOCK_COMMANDS:
            return self._followers.hold(session, command, reply_to)
        try:
            self._take_own(runner, session, command, reply_to)
        except Refusal as refusal:
            runner.reply(session, reply_to, refusal)
        return True

    def can_wait(self, runner: Runner) -> list[Session]:
        return self._followers.between_steps(runner)

    def forget(self, runner: Runner, session: Session) -> Slices[None]:
        self._requests = deque(request for request in self._requests if request.session is not session)
        return self._followers.forget(runner, session)

    def drive(self, runner: Runner) -> float:
        if not (self._requests or self._followers.hold_commands):
            return math.inf
        budget, followers = Budget(), self._followers
        while (self._requests or followers.hold_commands) and not runner.is_busy_with(followers):
            if budget.spent():
                return -math.inf  # Let the sockets be served during a long advance.
            if followers.owing:
                if trio.current_time() < self._give_up_at or any(map(runner.is_busy_with, followers.owing)):
                    return self._give_up_at
                self._give_up(
                    runner, list(followers.owing), f"did not answer a step within {self._timeout:g} s"
                )
            elif followers.hold_commands:
                followers.apply_held(runner)
            elif not self._requests[0].ready or runner.jobs_running or runner.master.has_jobs:
                break
            elif isinstance(self._requests[0].command, RestartMaster) and not self._requests[0].restarted:
                if not runner.has_backlog and not runner.work():
                    self._restart(runner, self._requests[0])
                return -math.inf
            elif not (
                runner.work() or self._step(runner) or runner.allocate(0.0) or runner.master.allocating
            ):
                self._move_on(runner, self._requests[0])
        return math.inf

    def _take_own(self, runner: Runner, session: Session, command: Command[Any], reply_to: ReplyTo) -> None:
        if isinstance(command, Advance | Settle | RestartMaster):
            seconds = command.seconds if isinstance(command, Advance) else 0.0
            session.principal.check_whole_cluster()
            check_seconds(seconds, "the time to advance by")
            if len(self._requests) >= limits.LIST_ITEMS:
                raise Refusal(f"{len(self._requests)} requests are waiting for the clock already", "limit")
            request = _Request(session, reply_to, command, to_nanos(seconds))
            self._requests.append(request)
            runner.after_backlogs(lambda: setattr(request, "ready", True))
            return
        if isinstance(command, FollowClock):
            self._followers.add(session)
        elif isinstance(command, StepDone):
            self._followers.note_answer(session, command)
        runner.reply(session, reply_to, self._view(runner) if isinstance(command, GetClock) else None)

    def _restart(self, runner: Runner, request: _Request) -> None:
        try:
            runner.restart(request.session)
            request.restarted = True
        except Refusal as refusal:
            runner.reply(self._requests.popleft().session, request.reply_to, refusal)

    def _step(self, runner: Runner) -> bool:
        due = self._followers.due(runner.master.now)
        if not due:
            return False
        request = self._requests[0]
        request.steps_without_time += 1
        if request.steps_without_time <= limits.STEPS_PER_INSTANT:
            self._give_up_at = trio.current_time() + self._timeout
            self._followers.step(runner, due)
        elif frameworks := list(filter(_is_only_a_framework, due)):
            request.steps_without_time = 0
            self._give_up(runner, frameworks, f"is still busy after {limits.STEPS_PER_INSTANT} steps")
        else:
            self._fail(runner, f"the simulators are still busy after {limits.STEPS_PER_INSTANT} steps")
        return True

    def _move_on(self, runner: Runner, request: _Request) -> None:
        """Nothing more can happen at this instant."""
        if not request.remaining:
            self._requests.popleft()
            runner.master.save_time()
            runner.reply(request.session, request.reply_to, None if request.restarted else self._view(runner))
            return
        now = runner.master.now
        deadlines = runner.master.next_deadline(), self._followers.next_deadline()
        waits = (max(0, deadline - now) for deadline in deadlines if deadline is not None)
        jump = min((request.remaining, *waits))
        request.remaining -= jump
        request.steps_without_time = 0
        runner.master.set_time(now + jump)

    def _give_up(self, runner: Runner, sessions: list[Session], problem: str) -> None:
        """One who may only be a framework cannot make an operator's request fail."""
        trusted = [session for session in sessions if not _is_only_a_framework(session)]
        if trusted and self._requests:
            self._fail(runner, f"simulator {trusted[0].name} {problem}")
        for session in sessions:
            self._followers.drop(session, f"simulator {session.name} {problem}")

    def _fail(self, runner: Runner, problem: str) -> None:
        request = self._requests.popleft()
        refusal = Refusal(
            f"{problem}; the clock stands at {to_seconds(runner.master.now):g} s", "unavailable"
        )
        runner.reply(request.session, request.reply_to, refusal)


def _is_only_a_framework(session: Session) -> bool:
    return session.principal.may <= {"framework"}
