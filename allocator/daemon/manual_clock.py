"""Time that moves only on request, from deadline to deadline, with simulators kept in step."""

import math
from collections import deque
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

import trio

from apportion.allocator.daemon.actor import Actor
from apportion.allocator.daemon.clocks import Clock
from apportion.allocator.daemon.session import ReplyTo, Session
from apportion.proto import limits
from apportion.proto.durations import check_seconds, to_nanos, to_seconds
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import ReportTasks
from apportion.proto.messages.base import Command
from apportion.proto.messages.clock import Advance, FollowClock, GetClock, Settle, Step, StepDone

_LONGEST_TURN_SECONDS = 0.02
_Held = tuple[Session, Command[Any], ReplyTo]


@dataclass(slots=True)
class _Request:
    session: Session
    reply_to: ReplyTo
    remaining: int
    steps_without_time: int = 0


@dataclass(slots=True)
class _Follower:
    events_seen: int = -1
    deadline: int | None = None
    owes: int | None = None
    """The step that it has yet to answer."""


class ManualClock(Clock):
    manual = True

    def __init__(self, allocation_interval: float, settle_timeout: float) -> None:
        super().__init__(allocation_interval)
        self._now = 0
        self._timeout = settle_timeout
        self._requests: deque[_Request] = deque()
        self._followers: dict[Session, _Follower] = {}
        self._step = 0
        self._give_up_at = math.inf
        self._held: list[_Held] = []

    def now(self) -> int:
        return self._now

    def catch_up(self, actor: Actor) -> None:
        pass

    def takes(self, actor: Actor, session: Session, command: Command[Any], reply_to: ReplyTo) -> bool:
        if type(command) not in (GetClock, Advance, Settle, FollowClock, StepDone):
            follower = self._followers.get(session)
            if follower is None or follower.owes is None:
                return False
            self._held.append((session, command, reply_to))
            if len(self._held) > limits.HELD_COMMANDS:
                session.close(f"more than {limits.HELD_COMMANDS} commands in one step")
            return True
        try:
            self._take_own(actor, session, command, reply_to)
        except Refusal as refusal:
            actor.reply(session, reply_to, refusal)
        return True

    def forget(self, actor: Actor, session: Session) -> None:
        if self._followers.pop(session, None) is not None:
            own = [held for held in self._held if held[0] is session]
            self._held = [held for held in self._held if held[0] is not session]
            _apply_in_order(actor, own)
        self._requests = deque(request for request in self._requests if request.session is not session)

    def drive(self, actor: Actor) -> float:
        turn_ends = trio.current_time() + _LONGEST_TURN_SECONDS
        while self._requests or self._held:
            if silent := [session for session, each in self._followers.items() if each.owes is not None]:
                if trio.current_time() < self._give_up_at:
                    return self._give_up_at
                self._give_up(actor, silent)
            elif self._held:
                held, self._held = self._held, []
                _apply_in_order(actor, held)
            elif actor.jobs_running or actor.master.cluster.effects.jobs:
                break
            elif not (self._step_followers(actor) or actor.allocate(waited=0.0)):
                self._move_on(actor, self._requests[0])
            if self._requests and trio.current_time() > turn_ends:
                return turn_ends  # Let the sockets be served during a long advance.
        return math.inf

    def _take_own(self, actor: Actor, session: Session, command: Command[Any], reply_to: ReplyTo) -> None:
        if isinstance(command, Advance | Settle):
            seconds = command.seconds if isinstance(command, Advance) else 0.0
            session.principal.check_whole_cluster()
            check_seconds(seconds, "the time to advance by")
            if len(self._requests) >= limits.LIST_ITEMS:
                raise Refusal(f"{len(self._requests)} requests are waiting for the clock already", "limit")
            self._requests.append(_Request(session, reply_to, to_nanos(seconds)))
            return
        if isinstance(command, FollowClock):
            self._followers.setdefault(session, _Follower()).events_seen = -1
        elif isinstance(command, StepDone):
            self._note_answer(session, command)
        actor.reply(session, reply_to, self.view() if isinstance(command, GetClock) else None)

    def _note_answer(self, session: Session, answer: StepDone) -> None:
        follower = self._followers.get(session)
        if follower is None or follower.owes != answer.number:
            raise Refusal(f"step {answer.number} is not waiting for an answer", "conflict")
        deadline = answer.next_deadline
        if deadline is not None and not 0 <= deadline < math.inf:
            raise Refusal(f"next_deadline cannot be {deadline}")
        follower.owes = None
        follower.deadline = None if deadline is None else to_nanos(deadline)

    def _step_followers(self, actor: Actor) -> bool:
        stirred = [
            (session, follower)
            for session, follower in self._followers.items()
            if follower.events_seen != session.events_sent
            or (follower.deadline is not None and follower.deadline <= self._now)
        ]
        if not stirred:
            return False
        request = self._requests[0]
        request.steps_without_time += 1
        if request.steps_without_time > limits.STEPS_PER_INSTANT:
            self._fail(actor, f"the simulators are still busy after {limits.STEPS_PER_INSTANT} steps")
            return True
        self._step += 1
        self._give_up_at = trio.current_time() + self._timeout
        for session, follower in stirred:
            follower.events_seen, follower.owes = session.events_sent, self._step
            actor.tell(session, Step(self._step, to_seconds(self._now)))
        return True

    def _move_on(self, actor: Actor, request: _Request) -> None:
        """Nothing more can happen at this instant."""
        if not request.remaining:
            self._requests.popleft()
            actor.reply(request.session, request.reply_to, self.view())
            return
        deadlines = actor.master.next_deadline(), *(each.deadline for each in self._followers.values())
        waits = (max(0, deadline - self._now) for deadline in deadlines if deadline is not None)
        jump = min((request.remaining, *waits))
        request.remaining -= jump
        request.steps_without_time = 0
        self._now += jump
        actor.master.set_time(self._now)

    def _give_up(self, actor: Actor, silent: list[Session]) -> None:
        problem = f"simulator {silent[0].name} did not answer a step within {self._timeout:g} s"
        if self._requests:
            self._fail(actor, problem)
        for session in silent:
            del self._followers[session]
            session.close(problem)

    def _fail(self, actor: Actor, problem: str) -> None:
        request = self._requests.popleft()
        refusal = Refusal(f"{problem}; the clock stands at {to_seconds(self._now):g} s", "unavailable")
        actor.reply(request.session, request.reply_to, refusal)


def _apply_in_order(actor: Actor, held: list[_Held]) -> None:
    """By framework, then by agent and task, so that the order of arrival makes no difference."""
    reporting = [entry for entry in held if type(entry[1]) is ReportTasks]
    others = (entry for entry in held if type(entry[1]) is not ReportTasks)
    for entry in sorted(others, key=lambda entry: getattr(entry[1], "framework_id", None) or ""):
        actor.apply(*entry)

    reports = [
        ((report.agent_id, report.framework_id, report.task_id), session, report)
        for session, command, _ in reporting
        if isinstance(command, ReportTasks)
        for report in command.reports
    ]
    for session, run in groupby(sorted(reports, key=itemgetter(0)), key=itemgetter(1)):
        actor.apply(session, ReportTasks([report for _, _, report in run]), None)
    for session, _, reply_to in reporting:
        actor.reply(session, reply_to, None)
