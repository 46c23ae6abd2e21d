"""Applies commands to the master, a slice at a time, so that no client holds up the rest."""

from collections import deque
from collections.abc import Callable, Hashable
from time import perf_counter
from types import GeneratorType
from typing import Any

from apportion.allocator.daemon.budget import SLICE_SECONDS, Budget
from apportion.allocator.daemon.logs import log
from apportion.allocator.daemon.outgoing import Answers
from apportion.allocator.daemon.session import Call, ReplyTo, Session
from apportion.allocator.daemon.stats import ActorStats
from apportion.allocator.master.master import Master
from apportion.allocator.master.slices import Slices
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Command
from apportion.proto.messages.session import Error, Heartbeat, Reply

Action = Callable[[], Slices[None] | None]
"""Does something, or returns the work that does it."""

_LEAST_SHARE_SECONDS = 0.001


class Runner:
    """Actions run in order of arrival while time allows. After that, their senders take turns."""

    def __init__(self, master: Master, stats: ActorStats) -> None:
        self.master = master
        self.sessions: set[Session] = set()
        self.jobs_running = 0
        self.answers = Answers()
        self.behind = False
        """Whether the master has work left that no client waits for."""
        self._stats = stats
        self._backlogs: dict[Hashable, deque[Action]] = {}

    @property
    def backlog(self) -> int:
        return sum(map(len, self._backlogs.values()))

    @property
    def has_backlog(self) -> bool:
        return bool(self._backlogs)

    def is_busy_with(self, sender: Hashable) -> bool:
        return sender in self._backlogs

    def run(self, actions: list[tuple[Hashable, Action]]) -> None:
        """Each sender's actions keep their order. What does not fit in a slice is left for `take_turns`."""
        if not actions:
            return
        budget, backlogs = Budget(), self._backlogs
        for sender, action in actions:
            if sender in backlogs or budget.spent():
                backlogs.setdefault(sender, deque()).append(action)
            elif (work := action()) is not None and (rest := _continue(work, budget)):
                backlogs[sender] = deque([rest])

    def take_turns(self) -> None:
        if not self._backlogs:
            return
        whole, share = Budget(), max(SLICE_SECONDS / len(self._backlogs), _LEAST_SHARE_SECONDS)
        for sender in list(self._backlogs):
            actions, budget = self._backlogs.pop(sender), Budget(share)
            while actions:
                if (work := actions.popleft()()) is not None and (rest := _continue(work, budget)):
                    actions.appendleft(rest)
                if budget.spent():
                    break
            if actions:
                self._backlogs[sender] = actions
            if whole.spent():
                return

    def work(self) -> bool:
        """A slice of what no client waits for. Returns whether there was any."""
        self.behind = False
        if not self.master.work():
            return False
        budget = Budget()
        while not self.behind and self.master.work():
            self.behind = budget.spent()
        return True

    def after_backlogs(self, action: Callable[[], None]) -> None:
        """Call it once all that is waiting now has been applied."""
        waiting = len(self._backlogs)

        def reached() -> None:
            nonlocal waiting
            waiting -= 1
            if not waiting:
                action()

        for actions in self._backlogs.values():
            actions.append(reached)
        if not waiting:
            action()

    def apply(self, session: Session, command: Command[Any], reply_to: ReplyTo) -> Slices[None] | None:
        try:
            outcome = None if type(command) is Heartbeat else self.master.begin(session, command)
        except Exception as error:
            outcome = _as_refusal(error, session, command)
        if type(outcome) is GeneratorType:
            return self._finish(outcome, session, command, reply_to)
        self.reply(session, reply_to, outcome)
        return None

    def reply(self, session: Session, reply_to: ReplyTo, outcome: object) -> None:
        if isinstance(reply_to, Call):
            self.answers.calls.append((reply_to, outcome))
        elif isinstance(outcome, Refusal):
            self.master.tell(session, Error(reply_to, outcome.code, str(outcome)))
        elif reply_to is not None:
            self.master.tell(session, Reply(reply_to, outcome))

    def allocate(self, waited: float) -> bool:
        started = perf_counter()
        ran = self.master.allocate()
        if ran:
            self._stats.cycle_seconds.add(perf_counter() - started)
            self._stats.cycle_wait_seconds.add(waited)
        return ran

    def restart(self, asker: Session) -> None:
        self.master = self.master.restarted(asker, self.sessions)

    def take_answers(self) -> Answers:
        answers, self.answers = self.answers, Answers()
        return answers

    def _finish(
        self, work: Slices[object], session: Session, command: Command[Any], reply_to: ReplyTo
    ) -> Slices[None]:
        try:
            outcome = yield from work
        except Exception as error:
            outcome = _as_refusal(error, session, command)
        self.reply(session, reply_to, outcome)


def _continue(work: Slices[None], budget: Budget) -> Action | None:
    """Returns what is left of it."""
    for _ in work:
        if perf_counter() >= budget.look_at and budget.spent():
            return lambda: work
    return None


def _as_refusal(error: Exception, session: Session, command: Command[Any]) -> Refusal:
    if isinstance(error, Refusal):
        return error.with_traceback(None)
    # One client's command must not take the cluster down, even where it finds a fault of ours.
    log("error", "command failed", command=type(command).__name__, peer=session.name, exc_info=True)
    return Refusal(f"internal error: {type(error).__name__}; see the daemon's log", "unavailable")
