"""The claimants that want resources: their order, their equivalence classes, and who is at a limit."""

from apportion.allocator.core.books.agents import Agents
from apportion.allocator.core.quota.ledger import Account
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.roles.demands import Demands, Minimum
from apportion.allocator.core.roles.tree import Holder
from apportion.allocator.core.sorter.sorter import Sorter
from apportion.proto.resources.amounts import Quantities
from apportion.proto.resources.resources import Resources


class Contenders:
    def __init__(self, sorter: Sorter, queue_sorter: Sorter, minimum: Minimum, agents: Agents) -> None:
        self.sorter = sorter
        """Has the frameworks' claimants that want offers, but for those that are set aside."""
        self.queue_sorter = queue_sorter
        """Has the queues in which pods wait."""
        self.by_demands: dict[Demands, dict[Claimant, None]] = {}
        """All who want offers."""
        self.minimum = minimum
        self._own_minimums: dict[Minimum, int] = {}
        """The other minimums, and how many subscribers have each."""
        self._at_limit: dict[str, dict[Claimant, None]] = {}
        """By the role whose limit it is."""
        self._agents = agents
        self._rounds = 0

    def subscribe(self, claimant: Claimant, demands: Demands) -> None:
        """Again, to change its demands. Either way it does not want offers yet."""
        self._count_minimum(demands.minimum, 1)
        self.unsubscribe(claimant)
        claimant.subscribed, claimant.demands = True, demands

    def unsubscribe(self, claimant: Claimant) -> None:
        self.set_wanting(claimant, False)
        if claimant.subscribed:
            self._count_minimum(claimant.demands.minimum, -1)
        for held in self._at_limit.values() if claimant.set_aside else ():
            held.pop(claimant, None)
        claimant.subscribed = claimant.set_aside = False

    def set_wanting(self, claimant: Claimant, wanting: bool) -> None:
        if wanting == claimant.wanting:
            return
        claimant.wanting = wanting
        alike = self.by_demands.setdefault(claimant.demands, {})
        if wanting:
            alike[claimant] = None
            self._agents.reopen_refused()
            if not claimant.set_aside:
                self.sorter.add(claimant)
        else:
            del alike[claimant]
            if not alike:
                del self.by_demands[claimant.demands]
            self.sorter.discard(claimant)

    def set_queue(self, queue: Claimant, waiting: bool) -> None:
        if waiting and not queue.subscribed:
            self.queue_sorter.add(queue)
        elif not waiting:
            self.queue_sorter.discard(queue)
        queue.subscribed = waiting

    def outdate(self, holder: Holder) -> None:
        """Its share may have fallen, or its weight has changed."""
        self.sorter.outdate(holder)
        self.queue_sorter.outdate(holder)

    def new_round(self) -> int:
        """A number for one walk of the order."""
        self._rounds += 1
        return self._rounds

    def any_framework(self) -> bool:
        return bool(self.by_demands)

    def meets_any_minimum(self, free: Resources) -> bool:
        if self.minimum.met_by(free):
            return True
        for minimum in self._own_minimums:
            if minimum.met_by(free):
                return True
        return False

    def any_minimum_within(self, bounds: Quantities) -> bool:
        for minimum in (self.minimum, *self._own_minimums):
            if minimum.within_reach(bounds):
                return True
        return False

    # Those whom quota lets have nothing

    def set_aside(self, claimant: Claimant, limit_of: Account | None) -> None:
        """Until `bring_back` or, given the account whose limit it has reached, until that consumes less."""
        claimant.set_aside = True
        self.sorter.discard(claimant)
        if limit_of is not None:
            self._at_limit.setdefault(limit_of.role, {})[claimant] = None

    def bring_back(self, claimant: Claimant) -> None:
        claimant.set_aside = False
        if claimant.wanting:
            self.sorter.add(claimant)

    def release(self, account: Account | None) -> None:
        """Bring back those who are at a limit of this account or of an ancestor."""
        while self._at_limit and account is not None:
            self._release_from(account.role)
            account = account.parent

    def release_all(self) -> None:
        for role in list(self._at_limit):
            self._release_from(role)

    def _release_from(self, role: str) -> None:
        if held := self._at_limit.pop(role, None):
            for claimant in held:
                self.bring_back(claimant)
            self._agents.reopen_refused()

    def _count_minimum(self, minimum: Minimum, step: int) -> None:
        if minimum is self.minimum:
            return
        if minimum not in self._own_minimums:
            self._agents.reopen_below_minimum()
        if count := self._own_minimums.pop(minimum, 0) + step:
            self._own_minimums[minimum] = count
