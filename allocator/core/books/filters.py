"""What frameworks have declined, and until when."""

import heapq
import math
from collections.abc import Iterator

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.nodes import Claimant
from apportion.allocator.core.books.pool import Pool
from apportion.proto.durations import to_nanos
from apportion.proto.errors import Refusal
from apportion.proto.messages.frameworks import DEFAULT_REFUSE_SECONDS
from apportion.proto.resources import Resources

_LONGEST_SECONDS = 365 * 86_400


def refusal_nanos(seconds: float) -> int:
    if math.isnan(seconds):
        raise Refusal("refuse_seconds is not a number")
    return to_nanos(DEFAULT_REFUSE_SECONDS if seconds < 0 else min(seconds, _LONGEST_SECONDS))


def is_filtered(claimant: Claimant, agent: Agent, offer: Resources) -> bool:
    declined = agent.filters.get(claimant)
    if declined is None:
        return False
    return any(offer in each for each in declined) if isinstance(declined, list) else offer in declined


class Filter:
    """All that one claimant declined in one call, so that many offers need one timer."""

    __slots__ = ("claimant", "deadline", "declined", "serial")

    def __init__(self, claimant: Claimant, declined: dict[Agent, Resources], deadline: int, serial: int):
        self.claimant = claimant
        self.declined = declined
        """Empty once it is dropped."""
        self.deadline = deadline
        self.serial = serial

    def in_force(self) -> Iterator[tuple[Agent, Resources]]:
        return (entry for entry in self.declined.items() if entry[0].filters_from <= self.serial)


class Filters:
    def __init__(self, pool: Pool) -> None:
        self.count = 0
        self._pool = pool
        self._timers: list[tuple[int, int, Filter]] = []
        self._dropped = 0
        self._serial = 0

    def add(self, claimant: Claimant, declined: dict[Agent, Resources], deadline: int) -> None:
        for agent, resources in declined.items():
            earlier = agent.filters.get(claimant)
            if earlier is None:
                agent.filters[claimant] = resources
            elif isinstance(earlier, list):
                earlier.append(resources)
            else:
                agent.filters[claimant] = [earlier, resources]
        added = Filter(claimant, declined, deadline, self._serial)
        self._serial += 1
        claimant.filters[added] = None
        heapq.heappush(self._timers, (deadline, added.serial, added))
        self._count(claimant, len(declined))

    def next_deadline(self) -> int | None:
        timers = self._timers
        while timers and not timers[0][2].declined:
            heapq.heappop(timers)
            self._dropped -= 1
        return timers[0][0] if timers else None

    def lapse(self, time: int) -> bool:
        """End the filters whose deadline is at or before `time`, and say whether there were any."""
        lapsed = False
        while (deadline := self.next_deadline()) is not None and deadline <= time:
            self._end(heapq.heappop(self._timers)[2])
            lapsed = True
        return lapsed

    def drop_claimant(self, claimant: Claimant) -> None:
        self._dropped += len(claimant.filters)
        for each in list(claimant.filters):
            self._end(each)
        if self._dropped * 2 > len(self._timers):
            self._timers = [timer for timer in self._timers if timer[2].declined]
            heapq.heapify(self._timers)
            self._dropped = 0

    def drop_agent(self, agent: Agent) -> None:
        for claimant, declined in agent.filters.items():
            self._count(claimant, -len(declined) if isinstance(declined, list) else -1)
        agent.filters.clear()
        agent.filters_from = self._serial

    def _end(self, ended: Filter) -> None:
        claimant, reopened, count = ended.claimant, self._pool.open, 0
        for agent, resources in ended.in_force():
            declined = agent.filters.pop(claimant)
            if isinstance(declined, list):
                declined.remove(resources)
                agent.filters[claimant] = declined if len(declined) > 1 else declined[0]
            reopened[agent] = None
            count += 1
        ended.declined = {}
        del claimant.filters[ended]
        self._count(claimant, -count)

    def _count(self, claimant: Claimant, change: int) -> None:
        claimant.filter_count += change
        self.count += change
