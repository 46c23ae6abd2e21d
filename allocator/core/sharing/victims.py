"""Whose pods may be evicted for whom."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from apportion.allocator.core import Allocator
from apportion.allocator.core.sharing.amounts import Amounts, less, total
from apportion.allocator.core.sharing.protocols import Binding, Claimant
from apportion.allocator.core.sharing.shares import Shares
from apportion.proto.names import is_within, lineage
from apportion.proto.resources.amounts import Quantities, add_into

_ROLE_AND_SHAPE = attrgetter("owner.role", "shape")


def guarantor(allocator: Allocator, shares: Shares, role: str, more: Amounts) -> str:
    """The nearest role at or above this one that would still be within its guarantee with `more`."""
    quotas = allocator.guarantees_and_limits()
    for ancestor in lineage(role):
        guarantees = quotas[ancestor][0] if ancestor in quotas else {}
        if names := guarantees.keys() & more.keys():
            held = shares.held_under(ancestor)
            if all(held.get(name, 0) + more[name] <= guarantees[name] for name in names):
                return ancestor
    return ""


class VictimRules:
    """The rules for one taker, in the form in which the placer asks about them."""

    def __init__(
        self, allocator: Allocator, shares: Shares, role: str, below: int | None, others: bool, owed: str
    ) -> None:
        """It takes from its own role `below` a priority, from `others`, or both. `owed` is its guarantor."""
        self._allocator, self._shares = allocator, shares
        self._role, self._below, self.others, self._owed = role, below, others, owed
        self._above: dict[str, bool] = {}
        self._held_under: dict[str, Quantities] = {}

    def may_evict(self, binding: Binding) -> bool:
        pod = binding.owner
        if pod.leaving or not pod.role:
            return False
        if pod.role == self._role:
            return self._below is not None and pod.priority < self._below
        if self.others and pod.role not in self._above:
            self._above[pod.role] = self._shares.is_above(Claimant(pod.role))
        return self.others and self._above[pod.role]

    def acceptable(self, victims: Sequence[Binding]) -> bool:
        """No other role falls below its share, unless for a guarantee, nor ever below its own guarantee."""
        taken: dict[str, Quantities] = {}
        for (role, shape), count in Counter(map(_ROLE_AND_SHAPE, victims)).items():
            if role != self._role:
                add_into(taken.setdefault(role, {}), shape.requests, count)
        for role, amounts in taken.items():
            left = less(self._shares.held(Claimant(role)), amounts)
            for_guarantee = self._owed and not is_within(role, self._owed)
            if not for_guarantee and self._shares.excess(Claimant(role), left) < 0:
                return False
        losers = {top for role in taken for top in lineage(role) if not is_within(self._role, top)}
        return all(self._keeps_guarantee(top, taken) for top in losers)

    def _keeps_guarantee(self, top: str, taken: dict[str, Quantities]) -> bool:
        guarantees = self._allocator.guarantees_and_limits().get(top, ({}, {}))[0]
        if not guarantees:
            return True
        if top not in self._held_under:
            self._held_under[top] = self._shares.held_under(top)
        held, lost = self._held_under[top], total(taken[role] for role in taken if is_within(role, top))
        return all(held.get(name, 0) - lost[name] >= guarantees[name] for name in guarantees.keys() & lost)
