"""The claimants that are worth asking about an agent, in order."""

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.books import Books
from apportion.allocator.core.cycle.hopeless import is_hopeless_for, subtree_at_limit
from apportion.allocator.core.cycle.judge import CUT_TOO_LITTLE, FILTER, No
from apportion.allocator.core.cycle.shortlist import Shortlist, Shortlists
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.roles.tree import Holder
from apportion.allocator.core.sorter.sorter import Sorter
from apportion.proto.resources.resources import Resources

_FILTERS_ONE_BY_ONE = 4
_FEW_CLASSES = 8


class Candidates:
    """Serves one pass, a round at a time. Each round starts on the whole order, and refusals narrow it."""

    def __init__(self, books: Books, first_pass: bool) -> None:
        self._contenders, self._ledger, self._tree = books.contenders, books.ledger, books.tree
        self._first_pass = first_pass
        self._shortlists: Shortlists | None = None
        self._hopeless: list[tuple[Sorter, Claimant]] = []
        """To be struck off those shortlists, once the round is over."""
        self._order = books.contenders.sorter
        self._shortlist: Shortlist | None = None
        self._round = self._turn = self._refusals = self._filters = 0

    def first(self, agent: Agent, turn: int) -> Claimant | None:
        while self._hopeless:
            sorter, claimant = self._hopeless.pop()
            sorter.discard(claimant)
        self._round = self._contenders.new_round()
        self._order, self._shortlist, self._turn = self._contenders.sorter, None, turn
        self._refusals = self._filters = 0
        return self._from(self._order.first(agent, turn))

    def next(self) -> Claimant | None:
        return self._from(self._order.next())

    def after_grant(self, claimant: Claimant, agent: Agent, free: Resources) -> Claimant | None:
        """What is left is of another sort, which may have a shortlist already."""
        claimant.done_in_round, self._shortlist, self._refusals = self._round, None, 0
        if self._shortlists is not None and self._shortlists.patience <= _FEW_CLASSES:
            self._shortlist = self._shortlists.find(agent, free)
            if self._shortlist.sorter is not None:
                return self._switch(self._shortlist.sorter, agent)
        return self.next()

    def after_refusal(
        self, claimant: Claimant, agent: Agent, free: Resources, refusal: No
    ) -> Claimant | None:
        if refusal is FILTER:
            self._filters += 1
            if self._filters == _FILTERS_ONE_BY_ONE:
                agent.mark_filtering(free, self._round)
        elif self._shortlist is not None and self._order is self._shortlist.sorter:
            if is_hopeless_for(
                claimant, self._ledger.account_of(claimant.role), free, refusal, self._first_pass
            ):
                self._hopeless.append((self._order, claimant))
        elif self._order.takes_shortcuts:
            if (narrower := self._narrower(agent, free)) is not None:
                return self._switch(narrower, agent)
            if refusal is CUT_TOO_LITTLE:
                account = subtree_at_limit(self._ledger.account_of(claimant.role), free, self._contenders)
                if account is not None:
                    return self._from(self._order.next_outside(self._tree.roles[account.role]))
        return self.next()

    def _switch(self, order: Sorter, agent: Agent) -> Claimant | None:
        self._order, self._turn = order, self._turn + 1
        return self._from(order.first(agent, self._turn))

    def _narrower(self, agent: Agent, free: Resources) -> Sorter | None:
        if self._shortlists is None:
            self._shortlists = Shortlists(self._contenders, self._tree)
        self._refusals += 1
        if self._shortlist is None and self._refusals >= self._shortlists.patience:
            self._shortlist = self._shortlists.find(agent, free)
        return None if self._shortlist is None else self._shortlists.pay_for(self._shortlist)

    def _from(self, claimant: Holder | None) -> Claimant | None:
        while isinstance(claimant, Claimant):
            candidate = claimant
            if candidate.set_aside:
                self._hopeless.append((self._order, candidate))
            elif candidate.done_in_round != self._round:
                return candidate
            claimant = self._order.next()
        return None
