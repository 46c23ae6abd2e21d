"""A pass over the agents: at each, every claimant in order is considered for what is left."""

from collections.abc import Callable

from apportion.allocator.core.books import prefetch
from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.cycle.batch import Batch
from apportion.allocator.core.cycle.judge import (
    CUT_TOO_LITTLE,
    FILTER,
    NOT_OWED,
    NOT_OWED_THIS,
    No,
    judge,
    judge_quota,
)
from apportion.allocator.core.cycle.shortlist import Shortlist, Shortlists
from apportion.allocator.core.quota.ledger import Account
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.sorter.sorter import Sorter
from apportion.proto.names import is_within
from apportion.proto.resources.footprint import COMMON
from apportion.proto.resources.resources import NOTHING, Resources

ServeQueue = Callable[[Claimant], None]


class Pass:
    """The first pass serves guarantees, and the second everyone. In each, quota only gets tighter."""

    def __init__(self, books: Books, batch: Batch, first: bool, serve_queue: ServeQueue | None) -> None:
        self._agents, self._contenders, self._ledger = books.agents, books.contenders, books.ledger
        self._tree = books.tree
        self._batch = batch
        self._first = first
        self._serve_queue = serve_queue
        self._shortlists: Shortlists | None = None
        self._resting: list[Claimant] = []
        """Set aside until this pass ends."""
        self._asked_quota = False
        # The order stands still during the round at one agent. These wait for its end.
        self._granted: dict[Claimant, Resources] = {}
        self._hopeless: list[tuple[Sorter, Claimant]] = []
        self._exhausted: list[tuple[Claimant, Account | None]] = []

    def run(self, agents: list[Agent], salt: str) -> None:
        sorter = self._contenders.sorter
        sorter.start(salt)
        for index in range(len(agents)):
            prefetch.agents_after(agents, index)
            agent = agents[index]
            if sorter.root.size:
                self._visit(agent)
            else:
                self._agents.reopen(agent)
        for claimant in self._resting:
            self._contenders.bring_back(claimant)

    def _visit(self, agent: Agent) -> None:
        self._asked_quota = False
        turn = 0
        while agent.eligible:
            queue = self._round(agent, turn)
            if self._granted or self._hopeless or self._exhausted:
                self._reorder(agent)
            if queue is None or self._serve_queue is None:
                break
            self._serve_queue(queue)
            turn += 1
        if not self._first and agent.eligible and agent.free is not NOTHING:
            self._file(agent)

    def _round(self, agent: Agent, turn: int) -> Claimant | None:
        """Stops early at a queue of pods, and returns it. Only replays of version 2 traces meet those."""
        free = self._batch.free_on(agent)
        if not self._is_worth_a_round(free):
            return None
        order, refusals = self._contenders.sorter, 0
        shortlist: Shortlist | None = None
        claimant = order.first(agent, turn)
        while isinstance(claimant, Claimant):
            if claimant.is_queue:
                if self._admits(claimant):
                    return claimant
            elif claimant.set_aside:
                self._hopeless.append((order, claimant))
            elif not (self._granted and claimant in self._granted):
                offer = self._consider(claimant, agent, free)
                if isinstance(offer, Resources):
                    free, refusals, shortlist = self._batch.free_on(agent), 0, None
                    if not self._is_worth_a_round(free):
                        claimant.charge(agent, offer, 1, 1)
                        break
                    self._granted[claimant] = offer
                elif shortlist is not None and order is shortlist.sorter:
                    if self._is_hopeless(claimant, free, offer):
                        self._hopeless.append((order, claimant))
                elif offer is not FILTER and order.narrows:
                    refusals += 1
                    shortlists = self._shortlists or self._new_shortlists()
                    if shortlist is None and refusals >= shortlists.patience:
                        shortlist = shortlists.find(agent, free)
                    if shortlist is not None and (narrower := shortlists.pay_for(shortlist)) is not None:
                        order, turn = narrower, turn + 1
                        claimant = order.first(agent, turn)
                        continue
            claimant = order.next()
        return None

    def _consider(self, claimant: Claimant, agent: Agent, free: Resources) -> Resources | No:
        """Judge, and grant what passes."""
        offer = judge(claimant, agent, free)
        if not isinstance(offer, Resources):
            return offer
        if not self._ledger.accounts:
            self._batch.grant(claimant, agent, offer)
            return offer
        self._asked_quota = True
        account = self._ledger.account_of(claimant.role)
        offer = judge_quota(claimant, agent, offer, account, self._first)
        if isinstance(offer, Resources):
            self._batch.grant(claimant, agent, offer)
        limit = self._limit_reached(claimant, account) if account.limited else None
        if limit is not None or self._is_exhausted(claimant, account, offer):
            self._exhausted.append((claimant, limit))
        return offer

    def _reorder(self, agent: Agent) -> None:
        for claimant, offer in self._granted.items():
            claimant.charge(agent, offer, 1, 1)
        for sorter, claimant in self._hopeless:
            sorter.discard(claimant)
        for claimant, limit in self._exhausted:
            if not claimant.set_aside:
                self._contenders.set_aside(claimant, limit)
                if limit is None:
                    self._resting.append(claimant)
        self._granted.clear()
        self._hopeless.clear()
        self._exhausted.clear()

    def _is_worth_a_round(self, free: Resources) -> bool:
        if free is NOTHING or (self._first and not self._ledger.holds_back(free.footprint().plain)):
            return False
        return self._contenders.meets_any_minimum(free)

    def _file(self, agent: Agent) -> None:
        """Keep the agent open only if a later cycle could offer it without anything happening to it."""
        if not self._contenders.meets_any_minimum(agent.free):
            self._agents.close(agent, True)
        elif self._asked_quota or self._resting or agent in self._batch.shared_out:
            self._agents.reopen(agent)
        else:
            self._agents.close(agent, False)

    def _new_shortlists(self) -> Shortlists:
        self._shortlists = Shortlists(self._contenders, self._tree)
        return self._shortlists

    def _admits(self, queue: Claimant) -> bool:
        if self._serve_queue is None:
            return False
        if self._first and not self._ledger.account_of(queue.role).is_owed(None):
            self._exhausted.append((queue, None))
            return False
        return True

    # Who need not be asked again, so that thousands of roles at their limits cost a cycle nothing

    def _limit_reached(self, claimant: Claimant, account: Account) -> Account | None:
        """The account whose limit leaves the claimant nothing on any agent, until its consumption falls."""
        while account.parent is not None:
            if not claimant.demands.minimum.within_reach(account.left()):
                return account if self._has_only_plain(claimant) else None
            account = account.parent
        return None

    def _is_exhausted(self, claimant: Claimant, account: Account, verdict: Resources | No) -> bool:
        """Whether it can get nothing more in this pass, on any agent."""
        if verdict is not CUT_TOO_LITTLE:
            return verdict is NOT_OWED
        within_reach = claimant.demands.minimum.within_reach(account.allowance(True, 0))
        return not within_reach and self._has_only_plain(claimant)

    def _is_hopeless(self, claimant: Claimant, free: Resources, refusal: No) -> bool:
        """Whether it can get nothing more in this pass of any bundle with the shortlist of `free`."""
        if refusal is not CUT_TOO_LITTLE and refusal is not NOT_OWED_THIS:
            return False
        footprint, account = free.footprint(), self._ledger.account_of(claimant.role)
        bounds = account.allowance(self._first, 0)
        if refusal is NOT_OWED_THIS:
            return not account.is_owed({name: 1 for name in footprint.plain if bounds.get(name, 1)})
        if footprint.revocable and claimant.demands.takes_revocable:
            return False
        if [role for role in footprint.roles if is_within(claimant.role, role)]:
            return False
        bounds.update(dict.fromkeys(COMMON.difference(footprint.plain), 0))
        return not claimant.demands.minimum.within_reach(bounds)

    def _has_only_plain(self, claimant: Claimant) -> bool:
        """Whether no agent has scalars for it that quota leaves uncut."""
        if claimant.demands.takes_revocable and self._ledger.revocable:
            return False
        return not self._ledger.has_reservation_for(claimant.role)
