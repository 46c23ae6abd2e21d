"""The one task that owns the master. It never waits on a peer."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import trio

from apportion.allocator.daemon.clocks import Clock
from apportion.allocator.daemon.collector import not_collecting
from apportion.allocator.daemon.logs import log, log_notes
from apportion.allocator.daemon.outgoing import Answers, Outgoing
from apportion.allocator.daemon.session import Call, ReplyTo, Session
from apportion.allocator.daemon.stats import ActorStats
from apportion.allocator.daemon.storage import Store
from apportion.allocator.master.master import Master
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Command, Event
from apportion.proto.messages.session import Error, Heartbeat, Reply

Worker = Callable[[Any], Awaitable[object]]
"""Does one of the master's slow jobs. It must end in bounded time, and not raise."""


class Actor:
    def __init__(self, master: Master, clock: Clock, store: Store, worker: Worker, stats: ActorStats) -> None:
        self.master = master
        self.sessions: set[Session] = set()
        self.jobs_running = 0
        self.may_act = store.may_act
        self._clock = clock
        self._worker = worker
        self._stats = stats
        self._inbox: list[Callable[[], None]] = []
        self._idle = trio.lowlevel.ParkingLot()
        self._answers = Answers()
        self._outgoing = Outgoing(store, stats.commit_seconds)
        stats.queue_depths = self._queue_depths

    def submit(
        self, session: Session, command: Command[Any] | Refusal, reply_to: ReplyTo, weight: int
    ) -> None:
        self._post(partial(self._receive, session, command, reply_to, weight))

    def disconnect(self, session: Session, silent: bool) -> None:
        self.sessions.discard(session)
        self._post(partial(self._disconnect, session, silent))

    async def run(self, after_step: Callable[[], None]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._outgoing.commit_forever)
            while self.may_act():
                with not_collecting():
                    wake_at = self._step(nursery)
                after_step()
                await self._wait(wake_at)
            raise Refusal("this daemon is no longer the leader: its lease may have ended", "unavailable")

    def apply(self, session: Session, command: Command[Any], reply_to: ReplyTo) -> None:
        try:
            outcome = None if type(command) is Heartbeat else self.master.apply(session, command)
        except Refusal as refusal:
            outcome = refusal.with_traceback(None)
        except Exception as error:
            # One client's command must not take the cluster down, even where it finds a fault of ours.
            log("error", "command failed", command=type(command).__name__, peer=session.name, exc_info=True)
            outcome = Refusal(f"internal error: {type(error).__name__}; see the daemon's log", "unavailable")
        self.reply(session, reply_to, outcome)

    def reply(self, session: Session, reply_to: ReplyTo, outcome: object) -> None:
        if isinstance(reply_to, Call):
            self._answers.calls.append((reply_to, outcome))
        elif isinstance(outcome, Refusal):
            self.tell(session, Error(reply_to, outcome.code, str(outcome)))
        elif reply_to is not None:
            self.tell(session, Reply(reply_to, outcome))

    def tell(self, session: Session, event: Event) -> None:
        self.master.cluster.effects.events[session].append(event)

    def allocate(self, waited: float) -> bool:
        started = time.perf_counter()
        ran = self.master.allocate()
        if ran:
            self._stats.cycle_seconds.add(time.perf_counter() - started)
            self._stats.cycle_wait_seconds.add(waited)
        return ran

    def _step(self, nursery: trio.Nursery) -> float:
        """Everything that has piled up, then at most one cycle: that is how triggers merge."""
        self._clock.catch_up(self)
        inbox, self._inbox = self._inbox, []
        for action in inbox:
            action()
        wake_at = self._clock.drive(self)

        effects, answers, self._answers = self.master.take_effects(), self._answers, Answers()
        for job in effects.jobs:
            self.jobs_running += 1
            nursery.start_soon(self._work, job)
        if effects.notes:
            log_notes(effects.notes)
        self._outgoing.add(effects, answers)
        return wake_at

    def _receive(
        self, session: Session, command: Command[Any] | Refusal, reply_to: ReplyTo, weight: int
    ) -> None:
        self._answers.handled[session] += weight
        if isinstance(command, Refusal):
            self.reply(session, reply_to, command)
        elif not self._clock.takes(self, session, command, reply_to):
            self.apply(session, command, reply_to)

    def _disconnect(self, session: Session, silent: bool) -> None:
        self._clock.forget(self, session)
        self.master.disconnect(session, silent=silent)

    async def _work(self, job: object) -> None:
        self._post(partial(self._finish_job, job, await self._worker(job)))

    def _finish_job(self, job: object, result: object) -> None:
        self.jobs_running -= 1
        self.master.answer(job, result)

    def _post(self, action: Callable[[], None]) -> None:
        self._inbox.append(action)
        if self._idle:
            self._idle.unpark_all()

    async def _wait(self, wake_at: float) -> None:
        if self._inbox or wake_at <= trio.current_time():
            await trio.lowlevel.checkpoint()
        else:
            with trio.CancelScope(deadline=wake_at):
                await self._idle.park()

    def _queue_depths(self) -> dict[str, int]:
        outboxes = sum(session.backlog for session in self.sessions)
        return {"inbox": len(self._inbox), "outboxes": outboxes, "uncommitted": len(self._outgoing)}
