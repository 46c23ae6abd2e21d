"""Write before you tell: a step's events and replies wait for its writes, and for all earlier ones."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import cast

import trio
from msgspec import Struct

from apportion.allocator.daemon.budget import Budget
from apportion.allocator.daemon.session import Call, Session
from apportion.allocator.daemon.stats import Timings
from apportion.allocator.daemon.storage import Store
from apportion.allocator.master.effects import Effects
from apportion.allocator.master.stored import encode_record

_ENCODING_SECONDS = 0.02
"""After this long, others get a turn."""


@dataclass(slots=True)
class Answers:
    """The actor's own part of a step's output."""

    calls: list[tuple[Call, object]] = field(default_factory=list)
    handled: Counter[Session] = field(default_factory=Counter)


class Outgoing:
    def __init__(self, store: Store, timings: Timings) -> None:
        self._store = store
        self._timings = timings
        self._waiting: list[tuple[Effects, Answers]] = []
        self._committer = trio.lowlevel.ParkingLot()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, effects: Effects, answers: Answers) -> None:
        if effects.writes or self._waiting:
            self._waiting.append((effects, answers))
            self._committer.unpark_all()
        else:
            _release(effects, answers)

    async def commit_forever(self) -> None:
        """Whatever piles up during one commit forms the next. A failure stops the daemon."""
        while True:
            while not self._waiting:
                await self._committer.park()
            group = self._waiting.copy()
            writes: dict[str, Struct | None] = {}
            for effects, _ in group:
                writes |= effects.writes
            if writes:
                await self._commit(writes)
            del self._waiting[: len(group)]
            for effects, answers in group:
                _release(effects, answers)

    async def _commit(self, writes: dict[str, Struct | None]) -> None:
        started, budget = time.perf_counter(), Budget(_ENCODING_SECONDS)
        changes = {}
        for key, record in writes.items():
            changes[key] = encode_record(record)
            if budget.spent():
                await trio.lowlevel.checkpoint()
                budget = Budget(_ENCODING_SECONDS)
        await self._store.commit(changes)
        self._timings.add(time.perf_counter() - started)


def _release(effects: Effects, answers: Answers) -> None:
    for peer, events in effects.events.items():
        cast(Session, peer).deliver(events)
    for call, outcome in answers.calls:
        if not call.done.is_set():
            call.outcome = outcome
            call.done.set()
    for session, count in answers.handled.items():
        session.make_room(count)
