"""When cycles run: at ticks while something could come of one, and when triggered."""

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.cycle.passes import ServeQueue
from apportion.allocator.core.cycle.stages import run_cycle
from apportion.allocator.core.rules import Cycle, Pace
from apportion.proto.durations import to_nanos

_MOST_RESUMED = 10_000
"""Shuffling more would cost as much as there is time for. Recorded traces depend on this number."""


class Schedule:
    def __init__(self, books: Books, now: int) -> None:
        self.now = now
        self.interval = to_nanos(books.rules.allocation_interval)
        self.paused = False
        self.restless = False
        """Something has changed since the last cycle over all agents."""
        self.tick_due = False
        # Triggers merge until the next cycle.
        self.everything = False
        self.agents: dict[Agent, None] = {}
        self.unfinished: dict[Agent, None] = {}
        """What a cycle that was cut short has left. These come before any trigger, or some might starve."""
        self._whole = False
        self._books = books

    @property
    def triggered(self) -> bool:
        return not self.paused and bool(self.everything or self.agents or self.unfinished)

    @property
    def due(self) -> bool:
        return self.triggered or (self.tick_due and not self.paused)

    def next_cycle(self) -> int | None:
        if self.paused:
            return None
        if self.tick_due:
            return self._tick_at_or_before(self.now)
        since = self.now
        if not self.restless:
            deadlines = (self._books.filters.next_deadline(), self._books.maintenance.next_deadline)
            if deadlines == (None, None):
                return None
            since = min(deadline for deadline in deadlines if deadline is not None)
        return self._tick_at_or_before(since) + self.interval

    def set_time(self, now: int) -> None:
        if now > self.now:
            upcoming = self.next_cycle()
            self.tick_due = upcoming is not None and upcoming <= now
            self.now = now
            self.lapse()

    def lapse(self) -> None:
        """End the filters whose time has come. A tick that is due runs before those that end at it."""
        time = self._tick_at_or_before(self.now) - 1 if self.tick_due else self.now
        if self._books.filters.lapse(time) | self._books.maintenance.lapse(time):
            self.restless = True

    def forget(self, agent: Agent) -> None:
        self.agents.pop(agent, None)
        self.unfinished.pop(agent, None)

    def run(self, pace: Pace | None, serve_queue: ServeQueue | None = None) -> Cycle:
        self.lapse()
        only = self._resume() if self.unfinished else self._begin()
        cycle, left = run_cycle(self._books, self.now, only, pace, serve_queue)
        self.unfinished.update(dict.fromkeys(left))
        cycle.whole = self._whole and not self.unfinished
        if cycle.offers:  # Shared volumes come round again.
            self.restless = True
        self.lapse()
        return cycle

    def _begin(self) -> dict[Agent, None] | None:
        """Takes up the triggers. Returns the agents to cover, or None for all."""
        only, self._whole = self.agents, self.tick_due or self.everything
        self.agents, self.everything, self.tick_due = {}, False, False
        if self._whole:
            self.restless = False
            return None
        return only

    def _resume(self) -> list[Agent]:
        return [self.unfinished.popitem()[0] for _ in range(min(len(self.unfinished), _MOST_RESUMED))]

    def _tick_at_or_before(self, time: int) -> int:
        return time - time % self.interval
