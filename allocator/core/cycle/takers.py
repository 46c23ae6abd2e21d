"""Who would take some of an agent, in order."""

from collections.abc import Iterator

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.nodes import Claimant
from apportion.allocator.core.cycle.judge import No, judge
from apportion.allocator.core.cycle.orders import Lottery, by_rank
from apportion.allocator.core.cycle.run import Run
from apportion.allocator.core.cycle.shortlist import Shortlist
from apportion.proto.messages.agents import PODS
from apportion.proto.resources import NOTHING, Resources

_PATIENCE = 4
"""How many may refuse a bundle for what it is before the shortlist is consulted."""


class Takers:
    """Serves one pass."""

    def __init__(self, run: Run, stage: str) -> None:
        self._run = run
        self._lottery = Lottery(run.salt(stage)) if run.books.rules.sorter == "random" else None
        self._shortlist: Shortlist | None = None
        self._queues = 0

    def of(self, agent: Agent, turn: int = 0) -> Iterator[tuple[Claimant, Resources]]:
        """Each with its offer before quota, out of what is free by then. Queues of pods come with nothing."""
        root, free = self._run.books.tree.root, self._run.free_on(agent)
        order = self._lottery.draw(root, f"{turn}/{agent.info.id}") if self._lottery else by_rank(root)
        declined = agent.filters.get
        asked: set[Claimant] = set()
        refusals = 0
        while claimant := next(order, None):
            if declined(claimant) is free or claimant in asked:
                continue
            asked.add(claimant)
            offer = NOTHING if claimant.name == PODS else judge(claimant, agent, free)
            if isinstance(offer, Resources):
                yield claimant, offer
                if (left := self._run.free_on(agent)) is not free:
                    free, refusals = left, 0
            elif offer is not No.FILTER:
                refusals += 1
                if refusals == _PATIENCE and not self._lottery:
                    order = self._shortlisted(agent, free)

    def _shortlisted(self, agent: Agent, free: Resources) -> Iterator[Claimant]:
        books = self._run.books
        # A queue that stops waiting may take nodes out of the tree.
        if self._shortlist is None or self._queues != len(books.queues):
            self._shortlist, self._queues = Shortlist(books.tree), len(books.queues)
        return self._shortlist.by_rank(agent, free)
