"""When cycles run: at ticks while something could come of one, and when triggered."""

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.cycle.passes import ServeQueue
from apportion.allocator.core.cycle.stages import run_cycle
from apportion.allocator.core.rules import Cycle
from apportion.proto.durations import to_nanos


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
        self._books = books

    @property
    def triggered(self) -> bool:
        return not self.paused and (self.everything or bool(self.agents))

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

    def run(self, serve_queue: ServeQueue | None = None) -> Cycle:
        self.lapse()
        only = None if self.tick_due or self.everything else self.agents
        self.everything = self.tick_due = False
        self.agents = {}
        if only is None:
            self.restless = False
        cycle = run_cycle(self._books, self.now, only, serve_queue)
        if cycle.offers:  # Shared volumes come round again.
            self.restless = True
        self.lapse()
        return cycle

    def _tick_at_or_before(self, time: int) -> int:
        return time - time % self.interval
