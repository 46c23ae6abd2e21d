"""Offer filters: what frameworks have declined, and until when."""

import math

from sortedcontainers import SortedDict

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.agents import Agents
from apportion.allocator.core.roles.claimant import Claimant
from apportion.proto.durations import to_nanos
from apportion.proto.errors import Refusal
from apportion.proto.messages.frameworks import DEFAULT_REFUSE_SECONDS
from apportion.proto.resources import Resources

_LONGEST_SECONDS = 365 * 86_400


def refusal_nanos(seconds: float) -> int:
    if math.isnan(seconds):
        raise Refusal("refuse_seconds is not a number")
    return to_nanos(DEFAULT_REFUSE_SECONDS if seconds < 0 else min(seconds, _LONGEST_SECONDS))


class OfferFilter:
    """All that one claimant declined in one call, so that many offers need one timer."""

    __slots__ = ("claimant", "deadline", "declined", "serial")

    def __init__(self, claimant: Claimant, declined: dict[Agent, Resources], deadline: int, serial: int):
        self.claimant = claimant
        self.declined = declined
        self.deadline = deadline
        self.serial = serial

    def in_force(self) -> list[tuple[Agent, Resources]]:
        return [entry for entry in self.declined.items() if entry[0].filters_from <= self.serial]


class OfferFilters:
    def __init__(self, agents: Agents) -> None:
        self.count = 0
        self.counts: dict[Claimant, int] = {}
        self._agents = agents
        self._by_claimant: dict[Claimant, dict[OfferFilter, None]] = {}
        self._by_deadline: SortedDict[int, dict[OfferFilter, None]] = SortedDict()
        self._serial = 0

    def of(self, claimant: Claimant) -> list[OfferFilter]:
        return list(self._by_claimant.get(claimant, ()))

    def add(self, claimant: Claimant, declined: dict[Agent, Resources], deadline: int) -> None:
        for agent, resources in declined.items():
            agent.add_filter(claimant, resources)
        added = OfferFilter(claimant, declined, deadline, self._serial)
        self._serial += 1
        self._by_claimant.setdefault(claimant, {})[added] = None
        self._by_deadline.setdefault(deadline, {})[added] = None
        self._count(claimant, len(declined))

    def next_deadline(self) -> int | None:
        return self._by_deadline.peekitem(0)[0] if self._by_deadline else None

    def lapse(self, time: int) -> bool:
        """End the filters whose deadline is at or before `time`, and say whether there were any."""
        lapsed = False
        while (deadline := self.next_deadline()) is not None and deadline <= time:
            for each in list(self._by_deadline[deadline]):
                self._end(each)
            lapsed = True
        return lapsed

    def drop_claimant(self, claimant: Claimant) -> None:
        for each in self.of(claimant):
            self._end(each)

    def drop_agent(self, agent: Agent) -> None:
        for claimant, count in agent.drop_filters(self._serial).items():
            self._count(claimant, -count)

    def _end(self, ended: OfferFilter) -> None:
        claimant, in_force = ended.claimant, ended.in_force()
        for agent, resources in in_force:
            agent.remove_filter(claimant, resources)
            self._agents.reopen(agent)
        self._count(claimant, -len(in_force))
        del self._by_claimant[claimant][ended], self._by_deadline[ended.deadline][ended]
        if not self._by_claimant[claimant]:
            del self._by_claimant[claimant]
        if not self._by_deadline[ended.deadline]:
            del self._by_deadline[ended.deadline]

    def _count(self, claimant: Claimant, change: int) -> None:
        self.count += change
        if count := self.counts.pop(claimant, 0) + change:
            self.counts[claimant] = count
