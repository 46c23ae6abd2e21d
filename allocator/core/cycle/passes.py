"""A pass over the agents: at each, every claimant in order is considered for what is left."""

from collections.abc import Callable, Iterable

from apportion.allocator.core.books import prefetch
from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.cycle.batch import Batch
from apportion.allocator.core.cycle.candidates import Candidates
from apportion.allocator.core.cycle.hopeless import is_hopeless, limit_reached
from apportion.allocator.core.cycle.judge import TOO_LITTLE, No, judge, judge_quota
from apportion.allocator.core.quota.ledger import Account
from apportion.allocator.core.roles.claimant import Claimant
from apportion.proto.resources.resources import NOTHING, Resources

ServeQueue = Callable[[Claimant], None]
"""Only replays of version 2 traces have queues of pods among the frameworks, and so need one."""


class Pass:
    """The first pass serves guarantees, and the second everyone."""

    def __init__(self, books: Books, batch: Batch, first: bool, serve_queue: ServeQueue | None) -> None:
        self._agents, self._contenders, self._ledger = books.agents, books.contenders, books.ledger
        self._candidates = Candidates(books, first)
        self._batch = batch
        self._first = first
        self._serve_queue = serve_queue
        self._resting: list[Claimant] = []
        """Set aside until this pass ends."""
        self._asked_quota = False
        # The order stands still during the round at one agent. These wait for its end.
        self._uncharged: list[tuple[Claimant, Resources]] = []
        self._hopeless: list[tuple[Claimant, Account | None]] = []

    def run(self, agents: list[Agent], salt: str, strides: Iterable[int]) -> int:
        """Returns how many of the agents it got through."""
        self._contenders.sorter.start(salt)
        reached = 0
        for stride in strides:
            reached = self._stride(agents, reached, min(reached + stride, len(agents)))
            if reached == len(agents):
                break
        for claimant in self._resting:
            self._contenders.bring_back(claimant)
        return reached

    def _stride(self, agents: list[Agent], start: int, stop: int) -> int:
        sorter = self._contenders.sorter
        for index in range(start, stop):
            prefetch.agents_after(agents, index, len(self._ledger.accounts) > 0)
            agent = agents[index]
            if self._first and not (sorter.root.size and self._ledger.holds_back(None)):
                return len(agents)
            if sorter.root.size:
                self._visit(agent)
            else:
                self._agents.reopen(agent)
        return stop

    def _visit(self, agent: Agent) -> None:
        self._asked_quota = False
        turn = 0
        while agent.eligible:
            queue = self._round(agent, turn)
            if self._uncharged or self._hopeless:
                self._reorder(agent)
            if queue is None or self._serve_queue is None:
                break
            self._serve_queue(queue)
            turn += 1
        if agent.free is not NOTHING and agent.eligible and not self._first:
            self._close_or_reopen(agent)

    def _round(self, agent: Agent, turn: int) -> Claimant | None:
        """Stops early at a queue of pods, and returns it."""
        candidates, free = self._candidates, self._batch.free_on(agent)
        if free is NOTHING or (self._first and not self._is_worth_asking(free)):
            return None
        claimant = candidates.first(agent, turn)
        while claimant is not None:
            if claimant.is_queue:
                if self._is_worth_asking(free) and self._admits(claimant):
                    return claimant
                claimant = candidates.next()
            elif isinstance(verdict := self._consider(claimant, agent, free), Resources):
                free = self._batch.free_on(agent)
                if free is NOTHING or not self._is_worth_asking(free):
                    claimant.charge(agent, verdict, 1, 1)
                    break
                self._uncharged.append((claimant, verdict))
                claimant = candidates.after_grant(claimant, agent, free)
            elif verdict is TOO_LITTLE and not self._is_worth_asking(free):
                break
            else:
                claimant = candidates.after_refusal(claimant, agent, free, verdict)
        return None

    def _consider(self, claimant: Claimant, agent: Agent, free: Resources) -> Resources | No:
        """Judge, and grant what passes."""
        verdict, account = judge(claimant, agent, free), None
        if self._ledger.accounts and isinstance(verdict, Resources):
            self._asked_quota, account = True, self._ledger.account_of(claimant.role)
            verdict = judge_quota(claimant, agent, verdict, account, self._first)
        if isinstance(verdict, Resources):
            self._batch.grant(claimant, agent, verdict)
        if account is not None:
            limit = limit_reached(claimant, account, self._ledger)
            if limit is not None or is_hopeless(claimant, account, self._ledger, verdict):
                self._hopeless.append((claimant, limit))
        return verdict

    def _reorder(self, agent: Agent) -> None:
        for claimant, offer in self._uncharged:
            claimant.charge(agent, offer, 1, 1)
        for claimant, limit in self._hopeless:
            if not claimant.set_aside:
                self._contenders.set_aside(claimant, limit)
                if limit is None:
                    self._resting.append(claimant)
        self._uncharged.clear()
        self._hopeless.clear()

    def _is_worth_asking(self, free: Resources) -> bool:
        if self._first and not self._ledger.holds_back(free.footprint().plain):
            return False
        return self._contenders.meets_any_minimum(free)

    def _close_or_reopen(self, agent: Agent) -> None:
        """Keep the agent open only if a later cycle could offer it without anything happening to it."""
        if not self._contenders.meets_any_minimum(agent.free):
            self._agents.close(agent, True)
        elif self._asked_quota or self._resting or agent in self._batch.shared_out:
            self._agents.reopen(agent)
        else:
            self._agents.close(agent, False)

    def _admits(self, queue: Claimant) -> bool:
        if self._serve_queue and self._first and not self._ledger.account_of(queue.role).is_owed(None):
            self._hopeless.append((queue, None))
            return False
        return self._serve_queue is not None
