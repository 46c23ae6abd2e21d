"""The one task that owns the master. It never waits on a peer."""

import math
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any, cast

import trio

from apportion.allocator.daemon.budget import Budget
from apportion.allocator.daemon.clocks import Clock
from apportion.allocator.daemon.collector import collect_next, not_collecting
from apportion.allocator.daemon.logs import log_notes
from apportion.allocator.daemon.outgoing import Outgoing
from apportion.allocator.daemon.runner import Action, Runner
from apportion.allocator.daemon.session import ReplyTo, Session
from apportion.allocator.daemon.stats import ActorStats
from apportion.allocator.daemon.storage import Store
from apportion.allocator.master.master import Master
from apportion.allocator.master.slices import Slices
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Command

Worker = Callable[[Any], Awaitable[object]]
"""Does one of the master's slow jobs. It must end in bounded time, and not raise."""

_MOST_UNCOMMITTED = 500
_WRITES_IN_A_TURN = 200
"""A step that may have done long work counts as at least this many, since the store's thread waits for it."""
_POLL_SECONDS = 0.001
_LONG_STEP_SECONDS = 0.05
_STEPS_OF_REST = 3
_WORK_BETWEEN_COLLECTIONS_SECONDS = 0.05


class Actor:
    def __init__(self, master: Master, clock: Clock, store: Store, worker: Worker, stats: ActorStats) -> None:
        self._runner = Runner(master, stats)
        self.sessions = self._runner.sessions
        self._store = store
        self._clock = clock
        self._worker = worker
        self._inbox: list[tuple[Hashable, Action]] = []
        self._idle = trio.lowlevel.ParkingLot()
        self._outgoing = Outgoing(store, stats.commit_seconds)
        self._uncommitted: deque[int] = deque()
        """How many writes each step made that is still outgoing."""
        self._rest_left = 0
        """After a long step, those who waited for it are answered before more long work is begun."""
        self._cycle_put_off = False
        stats.queue_depths = self._queue_depths

    async def until_may_act(self) -> None:
        await self._store.until_may_act()

    def submit(
        self, session: Session, command: Command[Any] | Refusal, reply_to: ReplyTo, weight: int
    ) -> None:
        self._post(session, partial(self._receive, session, command, reply_to, weight))

    def disconnect(self, session: Session, silent: bool) -> None:
        self._post(session, partial(self._disconnect, session, silent))

    async def run(self, after_step: Callable[[], None]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._outgoing.commit_forever)
            collection = Budget(_WORK_BETWEEN_COLLECTIONS_SECONDS)
            while True:
                await self.until_may_act()
                with not_collecting():
                    wake_at = self._step(nursery)
                after_step()
                await self._wait(wake_at)
                if collection.spent() and not self._rest_left:
                    collect_next()
                    collection = Budget(_WORK_BETWEEN_COLLECTIONS_SECONDS)

    def _step(self, nursery: trio.Nursery) -> float:
        """What has piled up, as far as time allows, then at most one cycle: that is how triggers merge."""
        runner, long_step = self._runner, Budget(_LONG_STEP_SECONDS)
        held_up = self._store_is_behind() or self._rest_left > 0
        self._clock.catch_up(runner)
        if not held_up:
            runner.work()
        inbox, self._inbox = self._inbox, []
        had_backlog = runner.has_backlog
        runner.run(inbox)
        if not held_up:
            if had_backlog:  # What has only just joined it has had its slice.
                runner.take_turns()
            runner.work()
            # A cycle does not add to a step that is long already, unless it has given way once.
            self._cycle_put_off = long_step.spent() and not self._cycle_put_off
        wake_at = -math.inf if held_up or self._cycle_put_off else self._clock.drive(runner)

        effects = runner.master.take_effects(keep_for=self._clock.can_wait(runner))
        for job in effects.jobs:
            runner.jobs_running += 1
            nursery.start_soon(self._work, job)
        if effects.notes:
            log_notes(effects.notes)
        for peer, why in effects.hang_ups.items():
            cast(Session, peer).close(why)
        self._outgoing.add(effects, runner.take_answers())
        writes = len(effects.writes)
        self._uncommitted.append(max(writes, _WRITES_IN_A_TURN) if writes and not held_up else writes)
        if held_up:
            self._rest_left = max(self._rest_left - 1, 0)
            return trio.current_time() + _POLL_SECONDS
        if long_step.spent():
            self._rest_left = _STEPS_OF_REST
        return -math.inf if runner.behind or runner.has_backlog else wake_at

    def _store_is_behind(self) -> bool:
        """Every answer waits for all earlier writes, so long work must not outrun the store."""
        while len(self._uncommitted) > len(self._outgoing):
            self._uncommitted.popleft()
        return sum(self._uncommitted) > _MOST_UNCOMMITTED

    def _receive(
        self, session: Session, command: Command[Any] | Refusal, reply_to: ReplyTo, weight: int
    ) -> Slices[None] | None:
        runner = self._runner
        runner.answers.handled[session] += weight
        if isinstance(command, Refusal):
            runner.reply(session, reply_to, command)
        elif not self._clock.takes(runner, session, command, reply_to):
            return runner.apply(session, command, reply_to)
        return None

    def _disconnect(self, session: Session, silent: bool) -> Slices[None]:
        yield from self._clock.forget(self._runner, session)
        yield from self._runner.master.disconnect(session, silent=silent)
        self.sessions.discard(session)

    async def _work(self, job: object) -> None:
        self._post(self._worker, partial(self._finish_job, job, await self._worker(job)))

    def _finish_job(self, job: object, result: object) -> None:
        self._runner.jobs_running -= 1
        self._runner.master.answer(job, result)

    def _post(self, sender: Hashable, action: Action) -> None:
        self._inbox.append((sender, action))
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
        inbox = len(self._inbox) + self._runner.backlog
        return {"inbox": inbox, "outboxes": outboxes, "uncommitted": len(self._outgoing)}
