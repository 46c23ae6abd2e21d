"""Which pods may be evicted, which go with them, and what an eviction costs."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import NamedTuple

from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.preemption.budgets import Budgets
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State

GangOf = Callable[[Binding], tuple[Sequence[Binding], int] | None]
"""The running members of a pod's gang, and its minimum."""
_PRIORITY_OFFSET = 2**31


class Cost(NamedTuple):
    """Of some victims. kube-scheduler chooses the node where this is least."""

    violations: int
    top_priority: int
    priorities: int
    """Their sum, with each raised so that none is negative."""
    victims: int
    youth: float
    """The negated start of the earliest victim that has the top priority."""

    @staticmethod
    def of(victims: Sequence[Binding], violations: int) -> "Cost":
        top, youth = max(map(importance, victims))
        raised = sum([each.priority + _PRIORITY_OFFSET for each in victims])
        return Cost(violations, top, raised, len(victims), youth)

    @staticmethod
    def of_one(priority: int, youth: float) -> "Cost":
        return Cost(0, priority, priority + _PRIORITY_OFFSET, 1, youth)


def importance(binding: Binding) -> tuple[int, float]:
    return binding.priority, -binding.started


class _RunningGang:
    def __init__(self, members: list[Binding], minimum: int, evictable: bool) -> None:
        self.members, self.evictable = members, evictable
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
        self._gangs: dict[Binding, _RunningGang | None] = {}
        self.gone: dict[Binding, None] = {}
        """The victims that have been chosen already, and what they have cost budgets and gangs."""
        self._used, self._lost = Counter[str](), Counter[_RunningGang | None]()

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
        return self._acceptable is None or self._acceptable([*self.gone, *self.with_gangs(victims)])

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
        gangs = list(map(self._gang, victims))
        lost, units = Counter(gangs), dict[object, Sequence[Binding]]()
        for victim, gang in zip(victims, gangs, strict=True):
            if gang is None or lost[gang] + self._lost[gang] <= gang.surplus:
                units[victim] = (victim,)
            elif gang not in units:
                units[gang] = [each for each in gang.members if each not in self.gone]
        return list(units.values())

    def with_gangs(self, victims: Sequence[Binding]) -> list[Binding]:
        return [each for unit in self.units(victims) for each in unit] if self._gang_of else list(victims)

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
                gang = _RunningGang(members, found[1], self.candidates(members) == members)
                self._gangs |= dict.fromkeys(members, gang)
        return self._gangs[binding]
