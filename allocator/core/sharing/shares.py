"""Who holds what, who is owed what, and what quota leaves."""

from collections.abc import Iterable, Mapping

from apportion.allocator.core import Allocator, FrameworkDemand, Headroom
from apportion.allocator.core.sharing.amounts import Amounts, less, total, within
from apportion.allocator.core.sharing.backoff import SECOND
from apportion.allocator.core.sharing.deserved import Portion, fill
from apportion.allocator.core.sharing.nodes import Nodes
from apportion.allocator.core.sharing.nominations import Nominations, Place
from apportion.allocator.core.sharing.protocols import Claimant, Host
from apportion.allocator.core.sharing.queues import Queue
from apportion.allocator.core.sharing.shortfalls import Shortfall
from apportion.proto.messages.agents import PODS
from apportion.proto.names import is_within, lineage
from apportion.proto.resources.amounts import Quantities, add_into

_SLACK = 1e-7
"""Shares that differ by less than this are equal."""
_FEW_CLAIMANTS, _FEW_CLASSES = 64, 2000
"""With more of either, deserved shares may be a second old."""


def deserved_shares(allocator: Allocator, waiting: Mapping[str, Amounts] | None = None) -> dict[str, float]:
    """By role, with its subtree. `waiting` is what each role's pending pods ask for."""
    demands = _demands(allocator, allocator.framework_demands(), waiting or {})
    sums: dict[str, dict[str, float]] = {}
    for claimant, portion in fill(allocator, demands, allocator.capacity()).items():
        for role in lineage(claimant.role):
            amounts = sums.setdefault(role, {})
            for name, units in portion.items():
                amounts[name] = amounts.get(name, 0) + units
    return {role: round(allocator.share_of(amounts), 9) for role, amounts in sums.items()}


def _demands(
    allocator: Allocator, frameworks: Iterable[FrameworkDemand], waiting: Mapping[str, Amounts]
) -> dict[Claimant, Portion]:
    capacity, used = allocator.capacity(), allocator.pod_use()
    demands: dict[Claimant, Portion] = {
        Claimant(role): total((used.get(role, {}), waiting.get(role, {}))) for role in {**used, **waiting}
    }
    for each in frameworks:
        demand: Portion = each.used
        if each.wanting:
            size = each.size or capacity
            times = min((capacity.get(name, 0) / units for name, units in size.items() if units), default=0)
            demand = {name: units * times for name, units in size.items() if units and times}
        demands[Claimant(each.role, each.framework_id)] = demand
    return demands


class Shares:
    """Judges claimants against their deserved shares. Nothing is worked out until it is asked for."""

    def __init__(
        self,
        allocator: Allocator,
        host: Host,
        queues: Mapping[str, Queue],
        nominations: Nominations,
        nodes: Nodes,
        lends: bool,
    ) -> None:
        """With `lends`, pods may use guarantees that are idle."""
        self.lends = lends
        self.behind = False
        """Whether an answer was given from deserved shares that were out of date."""
        self._allocator, self._host = allocator, host
        self._queues, self._nominations, self._nodes = queues, nominations, nodes
        self._deserved: dict[Claimant, Portion] = {}
        self._shares: dict[Claimant, float] = {}
        self._pool: Amounts = {}
        self._filled_at, self._stale, self._costly = 0, True, False
        # Answers that are kept until what they rest on changes.
        self._frameworks: dict[Claimant, FrameworkDemand] | None = None
        self._excesses: dict[Claimant, float] = {}
        self._largest: dict[Claimant, tuple[int, Amounts | None]] = {}
        """Each with the version of the nominations."""

    def forget(self, demands: bool = True) -> None:
        """The books have changed, and with `demands` so may what anyone wants."""
        self._frameworks = None
        self._stale |= demands
        self.forget_standings()

    def forget_standings(self) -> None:
        """What some pods hold has changed."""
        self._excesses.clear()
        self._largest.clear()

    @property
    def frameworks(self) -> dict[Claimant, FrameworkDemand]:
        if self._frameworks is None:
            demands = self._allocator.framework_demands()
            self._frameworks = {Claimant(each.role, each.framework_id): each for each in demands}
        return self._frameworks

    def waiting(self) -> dict[str, Amounts]:
        """What each role's pending pods ask for, as far as they would fit on an empty node."""
        waiting: dict[str, Amounts] = {}
        capacity = self._allocator.capacity()
        for role, queue in self._queues.items():
            demand = waiting[role] = Quantities()
            for group in queue.classes.values():
                if not group.problem and self._nodes.could_hold(group):
                    add_into(demand, group.wants, group.count)
                    if not within(demand, capacity) and self._allocator.share_of(demand) > 1:
                        break
        return waiting

    def held(self, claimant: Claimant) -> Amounts:
        """Offers count. Pods that have been told to stop do not."""
        if claimant.name == PODS:
            role = claimant.role
            used = self._allocator.pod_use_of(role)
            return less(used, self._host.leaving[role]) if role in self._host.leaving else used
        framework = self.frameworks.get(claimant)
        return total((framework.used, framework.offered)) if framework else {}

    def held_under(self, top: str) -> Quantities:
        """By a role and its subtree, or by everyone."""
        claimants = (*map(Claimant, self._allocator.pod_use()), *self.frameworks)
        return total(self.held(each) for each in claimants if not top or is_within(each.role, top))

    def deserved(self, claimant: Claimant, exact: bool = False) -> Portion:
        if self._stale:
            recent = self._allocator.now < self._filled_at + SECOND and claimant in self._deserved
            self.behind = recent and not exact and self._costly
            if not self.behind:
                self._fill()
        return self._deserved.get(claimant, {})

    def excess(self, claimant: Claimant, amounts: Portion) -> float:
        """How far above its deserved share it would be, holding these."""
        deserved = self.deserved(claimant)
        if claimant not in self._shares:
            self._shares[claimant] = self._allocator.share_of(deserved)
        excess = self._allocator.share_of(amounts) - self._shares[claimant]
        return excess if abs(excess) > _SLACK else 0.0

    def is_above(self, claimant: Claimant) -> bool:
        return self._excess_now(claimant) > 0

    def is_below(self, claimant: Claimant) -> bool:
        return self._excess_now(claimant) < 0

    def may_nominate_first(self, claimant: Claimant, size: Amounts) -> bool:
        """The first in line may if its role is below its share, or could not be above it with this."""
        if self.is_below(claimant) or self.excess(claimant, self._pool) <= 0:
            return True
        held, deserved = self.held(claimant), self.deserved(claimant)
        return all(held.get(name, 0) + units <= deserved.get(name, 0) + 1 for name, units in size.items())

    def may_nominate_more(self, claimant: Claimant, size: Amounts, chosen: Amounts | None = None) -> bool:
        """`chosen` is about to be nominated before it."""
        largest = self._largest_after(claimant, chosen) if chosen else self.largest_later(claimant)
        return largest is not None and within(size, largest)

    def largest_later(self, claimant: Claimant) -> Amounts | None:
        """The bounds on a later nomination, half of which must fit the share. None if that is used up."""
        known = self._largest.get(claimant)
        if known is None or known[0] != self._nominations.version:
            known = self._largest[claimant] = self._nominations.version, self._largest_after(claimant, {})
        return known[1]

    def headroom(self, claimant: Claimant) -> list[Headroom]:
        return self._allocator.headroom(claimant.role, not self.lends or claimant.name != PODS)

    def shortfalls(
        self, claimant: Claimant, size: Amounts, end: int | None = None, place: Place | None = None
    ) -> list[Shortfall]:
        """What quota lacks for work that ends at `end`, after the nominations that are ahead of it."""
        found = []
        for holder, name, left in self.headroom(claimant):
            if name in size and (lacking := size[name] - left + self._promised(holder, name, end, place)) > 0:
                found.append(Shortfall(holder, name, lacking))
        return found

    def _excess_now(self, claimant: Claimant) -> float:
        excess = self._excesses.get(claimant)
        if excess is None:
            excess = self._excesses[claimant] = self.excess(claimant, self.held(claimant))
        return excess

    def _largest_after(self, claimant: Claimant, chosen: Amounts) -> Amounts | None:
        claimed = total((self.held(claimant), self._nominations.amounts.get(claimant, {}), chosen))
        if self.excess(claimant, claimed) >= 0:
            return None
        share, excluded = self._shares[claimant] + _SLACK, self._allocator.rules.fair_sharing_excluded
        return {
            name: 2 * (int(share * units) - claimed.get(name, 0)) + 1
            for name, units in self._allocator.capacity().items()
            if name not in excluded
        }

    def _promised(self, holder: str, name: str, end: int | None, place: Place | None) -> int:
        """Against a limit a nomination counts whole. Against what is free, only as far as it is free."""
        nominations, kept = self._nominations, self._nodes.kept
        under = [each for each in nominations.of if not holder or is_within(each.role, holder)]
        if end is None and place is None:
            sums = [nominations.amounts[each] for each in under] if holder else [self._nodes.all_kept]
            return sum(amounts.get(name, 0) for amounts in sums)
        return sum(
            min(room.get(name, 0), (room if holder else kept.get(node, {})).get(name, 0))
            for each in under
            for nomination in nominations.of[each]
            if nomination.outlasts(end) and (place is None or nomination.place < place)
            for node, room in nomination.room.items()
        )

    def _fill(self) -> None:
        allocator = self._allocator
        demands = _demands(allocator, self.frameworks.values(), self.waiting())
        self._pool = less(allocator.capacity(), total(self._nodes.outside.values()))
        self._deserved = fill(allocator, demands, self._pool)
        if not self.lends and (idle := self._idle_guarantees()):
            self._pool = less(self._pool, idle)
            self._deserved = fill(allocator, demands, self._pool)
        self._filled_at, self._stale, self._shares = allocator.now, False, {}
        classes = sum([len(queue.classes) for queue in self._queues.values()])
        self._costly = len(self._deserved) > _FEW_CLAIMANTS or classes > _FEW_CLASSES
        self.forget_standings()

    def _idle_guarantees(self) -> Quantities:
        """What is held back for roles that do not want it, and so is not there to be shared."""
        quotas = self._allocator.guarantees_and_limits()
        idle = {role: dict(each[0]) for role, each in quotas.items() if each[0] and "/" not in role}
        for claimant, portion in self._deserved.items() if idle else ():
            if (top := claimant.role.partition("/")[0]) in idle:
                idle[top] = less(idle[top], {name: round(units) for name, units in portion.items()})
        return total(idle.values())
