"""Which pods may be evicted, which go with them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import copy

from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.effort import Effort
from apportion.allocator.placement.preemption.budgets import Budgets
from apportion.allocator.placement.preemption.cost import Cost, importance
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State

GangOf = Callable[[Binding], tuple[Sequence[Binding], int] | None]
"""The running members of a pod's gang, and its minimum."""
_LARGE_GANG = 100


class _RunningGang:
    def __init__(self, members: list[Binding], minimum: int, evictable: bool, cost: Cost) -> None:
        self.members, self.evictable, self.cost = members, evictable, cost
        self.surplus = max(0, len(members) - minimum)


class Rules:
    """The caller's part of one question. The arguments are those of `Placer.preempt`."""

    def __init__(
        self,
        state: State,
        priority: int,
        may_evict: Callable[[Binding], bool] | None,
        acceptable: Callable[[list[Binding]], bool] | None,
        gang_of: GangOf | None,
        waiting: Iterable[tuple[Shape, int]],
    ) -> None:
        self._state, self._acceptable, self._gang_of = state, acceptable, gang_of
        self._may_evict = may_evict
        self.ceiling = math.inf if may_evict else priority
        """No victim has this priority or a higher one."""
        self._budgets = Budgets(state, waiting) if state.objects.budgets else None
        self.spared_gangs: list[_RunningGang] = []
        """Those that were met, and left alone only for being large."""
        self.gone: dict[Binding, None] = {}
        """The victims that have been chosen already, and what they have cost budgets and gangs."""
        self._used, self._lost = Counter[str](), Counter[_RunningGang | None]()

    def begin(self, effort: Effort, large_gangs: bool) -> None:
        """Start a search, in which `large_gangs` may go whole or not."""
        self.effort, self._large_gangs = effort, large_gangs
        self._gangs: dict[Binding, _RunningGang | None] = {}

    def afresh(self) -> "Rules":
        """A copy for `take` to change."""
        twin = copy(self)
        twin.gone, twin._used, twin._lost = {}, Counter(), Counter()
        return twin

    def take(self, victims: Sequence[Binding]) -> None:
        self.gone |= dict.fromkeys(victims)
        self._lost.update(map(self._gang, victims))
        if budgets := self._budgets:
            self._used.update(name for victim in victims for name in budgets.over(victim.shape))

    def candidates(self, pods: Iterable[Binding]) -> list[Binding]:
        if self._may_evict:
            return list(filter(self._may_evict, pods))
        ceiling = self.ceiling
        return [each for each in pods if each.priority < ceiling]

    def acceptable(self, victims: Sequence[Binding]) -> bool:
        if self._acceptable is None:
            return True
        everyone = [*self.gone, *self.with_gangs(victims)]
        self.effort.spend(5 + len(everyone) // 4)
        return self._acceptable(everyone)

    def cost(self, victims: Sequence[Binding]) -> Cost:
        """With the gangs that would go whole, but without listing their members, who may be thousands."""
        gangs = self._broken(victims)
        singles = [each for each in victims if self._gang(each) not in gangs]
        parts = [Cost.of(singles, len(self.violating(singles)))] if singles else []
        return Cost.total([*parts, *(gang.cost for gang in gangs)])

    def grow(self, turns: Iterable[Binding]) -> list[Binding]:
        """Those that the caller accepts when they are added one after another."""
        taken: list[Binding] = []
        for binding in turns:
            if self.acceptable([*taken, binding]):
                taken.append(binding)
        return taken

    def sparing_order(self, candidates: Sequence[Binding]) -> list[Binding]:
        """Those that a budget protects, then by priority, those that would take a gang along, and by age."""
        order = sorted(candidates, key=importance, reverse=True)
        protected = self.violating(order)
        if self._gang_of and any(map(self._gang, order)):
            order.sort(key=lambda each: (-each.priority, not self._essential(each)))
            order = self._within_surplus(order)
        return sorted(order, key=protected.__contains__, reverse=True) if protected else order

    def violating(self, victims: Sequence[Binding]) -> set[Binding]:
        """Those that go past a budget, when the earlier ones have used it up."""
        if self._budgets is None:
            return set()
        found, used = set(), dict[str, int]()
        for binding in victims:
            for name in self._budgets.over(binding.shape):
                used[name] = used.get(name, self._used[name]) + 1
                if used[name] > self._budgets.allowed[name]:
                    found.add(binding)
        return found

    def units(self, victims: Sequence[Binding]) -> list[Sequence[Binding]]:
        """Each victim alone, but the rest of a gang that would fall below its minimum as a whole."""
        broken, units = self._broken(victims), dict[object, Sequence[Binding]]()
        for victim in victims:
            gang = self._gang(victim)
            if gang is None or gang not in broken:
                units[victim] = (victim,)
            elif gang not in units:
                self.effort.spend(len(gang.members) // 8)
                units[gang] = [each for each in gang.members if each not in self.gone]
        return list(units.values())

    def with_gangs(self, victims: Sequence[Binding]) -> list[Binding]:
        return [each for unit in self.units(victims) for each in unit] if self._gang_of else list(victims)

    def _broken(self, victims: Sequence[Binding]) -> set[_RunningGang]:
        """The gangs that would fall below their minimum."""
        lost = Counter(map(self._gang, victims)) if self._gang_of else {}
        return {gang for gang, count in lost.items() if gang and count + self._lost[gang] > gang.surplus}

    def _essential(self, binding: Binding) -> bool:
        gang = self._gang(binding)
        return gang is not None and self._lost[gang] >= gang.surplus and len(gang.members) > 1

    def _within_surplus(self, order: list[Binding]) -> list[Binding]:
        """A gang that may not go whole gives only what it has above its minimum."""
        lost, kept = Counter[_RunningGang | None](), []
        for binding in reversed(order):
            gang = self._gang(binding)
            lost[gang] += 1
            if gang is None or gang.evictable or lost[gang] + self._lost[gang] <= gang.surplus:
                kept.append(binding)
        return kept[::-1]

    def _gang(self, binding: Binding) -> _RunningGang | None:
        if binding not in self._gangs:
            self._gangs[binding] = None
            if found := self._gang_of and self._gang_of(binding):
                hosts = self._state.nodes.by_row
                members = [each for each in found[0] if (node := hosts[each.row]) and each in node.bindings]
                members = members or [binding]
                evictable = self.candidates(members) == members and (
                    not self._acceptable or self._acceptable(members)
                )
                gang = _RunningGang(
                    members, found[1], evictable, Cost.of(members, len(self.violating(members)))
                )
                if evictable and len(members) > _LARGE_GANG and not self._large_gangs:
                    gang.evictable = False
                    self.spared_gangs.append(gang)
                self._gangs |= dict.fromkeys(members, gang)
        return self._gangs[binding]
