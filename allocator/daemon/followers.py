"""The clients that keep in step with the manual clock, and the commands that they send during a step."""

import math
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any

from apportion.allocator.daemon.runner import Runner
from apportion.allocator.daemon.session import ReplyTo, Session
from apportion.allocator.master.slices import CHUNK, Slices
from apportion.proto import limits
from apportion.proto.durations import to_nanos, to_seconds
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import ReportTasks, TaskReport
from apportion.proto.messages.base import Command
from apportion.proto.messages.clock import Step, StepDone

_Held = tuple[Session, Command[Any], ReplyTo]


@dataclass(slots=True)
class _Follower:
    events_seen: int = -1
    deadline: int | None = None
    held: list[_Held] = field(default_factory=list)


class Followers:
    def __init__(self) -> None:
        self.owing: dict[Session, _Follower] = {}
        """Those that have yet to answer the present step."""
        self._all: dict[Session, _Follower] = {}
        self._holding: dict[Session, _Follower] = {}
        self._applying: dict[Session, _Follower] = {}
        self._step = 0

    @property
    def hold_commands(self) -> bool:
        return bool(self._holding)

    def add(self, session: Session) -> None:
        """It gets a step at the next chance, also if it was following already."""
        self._all.setdefault(session, _Follower()).events_seen = -1

    def drop(self, session: Session, why: str) -> None:
        self._all.pop(session, None)
        self.owing.pop(session, None)
        session.close(why)

    def forget(self, runner: Runner, session: Session) -> Slices[None]:
        """What a closed session had sent still applies, before it is disconnected."""
        self._all.pop(session, None)
        self.owing.pop(session, None)
        own = self._holding.pop(session, None)
        # Others must not wait: each HTTP request is a session, and thousands would crowd out that work.
        while (own is not None or session in self._applying) and runner.is_busy_with(self):
            yield
        if own is not None:
            yield from _apply_in_order(runner, own.held)

    def hold(self, session: Session, command: Command[Any], reply_to: ReplyTo) -> bool:
        """Whether the command must wait for the end of the step."""
        follower = self.owing.get(session) or self._holding.get(session) or self._applying.get(session)
        if follower is None:
            return False
        self._holding[session] = follower
        follower.held.append((session, command, reply_to))
        if len(follower.held) > limits.HELD_COMMANDS:
            self.drop(session, f"more than {limits.HELD_COMMANDS} commands in one step")
        return True

    def note_answer(self, session: Session, answer: StepDone) -> None:
        if session not in self.owing or answer.number != self._step:
            raise Refusal(f"step {answer.number} is not waiting for an answer", "conflict")
        deadline = answer.next_deadline
        if deadline is not None and not 0 <= deadline < math.inf:
            raise Refusal(f"next_deadline cannot be {deadline}")
        self.owing.pop(session).deadline = None if deadline is None else to_nanos(deadline)

    def apply_held(self, runner: Runner) -> None:
        def apply() -> Slices[None]:
            yield from _apply_in_order(runner, held)
            self._applying = {}

        self._applying, self._holding = self._holding, {}
        held: list[_Held] = []
        for follower in self._applying.values():
            held += follower.held
            follower.held = []
        runner.run([(self, apply)])

    def between_steps(self, runner: Runner) -> list[Session]:
        """While held commands are applied, what followers hear waits for their next step."""
        return (
            [each for each in self._all if each not in runner.answers.handled]
            if runner.is_busy_with(self)
            else []
        )

    def due(self, now: int) -> list[Session]:
        """Those that have had events since their last step, or have reached their deadline."""
        return [
            session
            for session, follower in self._all.items()
            if follower.events_seen != session.events_sent
            or (follower.deadline is not None and follower.deadline <= now)
        ]

    def step(self, runner: Runner, sessions: list[Session]) -> None:
        self._step += 1
        step = Step(self._step, to_seconds(runner.master.now))
        for session in sessions:
            follower = self.owing[session] = self._all[session]
            follower.events_seen = session.events_sent
            runner.master.tell(session, step)

    def next_deadline(self) -> int | None:
        return min((each.deadline for each in self._all.values() if each.deadline is not None), default=None)


def _apply_in_order(runner: Runner, held: list[_Held]) -> Slices[None]:
    """By framework, then by agent and task, so that the order of arrival makes no difference."""
    by_framework: dict[str, list[_Held]] = {}
    reporting: list[tuple[Session, ReplyTo]] = []
    reports: dict[str, list[tuple[Session, TaskReport]]] = {}
    for entry in held:
        session, command, reply_to = entry
        if type(command) is ReportTasks:
            reporting.append((session, reply_to))
            for report in command.reports:
                reports.setdefault(report.agent_id, []).append((session, report))
        else:
            by_framework.setdefault(getattr(command, "framework_id", None) or "", []).append(entry)
        yield
    for framework_id in sorted(by_framework):
        for entry in by_framework[framework_id]:
            yield from runner.apply(*entry) or (None,)

    in_order = chain.from_iterable(_by_task(reports[agent_id]) for agent_id in sorted(reports))
    for session, run in groupby(in_order, key=itemgetter(0)):
        while batch := [report for _, report in islice(run, CHUNK)]:
            yield from runner.apply(session, ReportTasks(batch), None) or (None,)
    for session, reply_to in reporting:
        runner.reply(session, reply_to, None)


def _by_task(reports: list[tuple[Session, TaskReport]]) -> list[tuple[Session, TaskReport]]:
    if len(reports) > 1:
        reports.sort(key=lambda entry: (entry[1].framework_id, entry[1].task_id))
    return reports
