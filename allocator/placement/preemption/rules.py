"""Which pods may be evicted, which go with them, and what an eviction costs."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.state.terms import PodSet
from apportion.proto.messages.pod_specs import DisruptionBudget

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
        self._waiting, self._unread = list[tuple[Shape, int]](), iter(waiting)
        self._gangs: dict[Binding, _RunningGang | None] = {}
        self._budgets: dict[Shape, list[str]] = {}
        self._allowed: dict[str, int] = {}

    def candidates(self, pods: Iterable[Binding]) -> list[Binding]:
        ceiling = self.ceiling
        return (
            list(filter(self._may_evict, pods))
            if self._may_evict
            else [each for each in pods if each.priority < ceiling]
        )

    def acceptable(self, victims: list[Binding]) -> bool:
        return self._acceptable is None or self._acceptable(victims)

    def grow(self, gone: list[Binding], turns: Iterable[Binding]) -> list[Binding]:
        """Those of `turns` that the caller accepts, one after another, besides those that are gone."""
        taken: list[Binding] = []
        for binding in turns:
            if self.acceptable(self.with_gangs([*gone, *taken, binding])):
                taken.append(binding)
        return taken

    def sparing_order(self, candidates: Sequence[Binding], gone: Sequence[Binding] = ()) -> list[Binding]:
        """Those that a budget protects, then by priority, those that would take a gang along, and by age."""
        order = sorted(candidates, key=importance, reverse=True)
        protected = self.violating(order, gone)
        if self._gang_of:
            order.sort(key=lambda each: (-each.priority, not self._essential(each)))
            order = self._within_surplus(order, gone)
        return sorted(order, key=protected.__contains__, reverse=True) if protected else order

    def violating(self, victims: Sequence[Binding], gone: Sequence[Binding] = ()) -> set[Binding]:
        """Those that go past a budget, when the earlier ones have used it up."""
        found, used = set(), Counter[str]()
        for binding in (*gone, *victims) if self._state.objects.budgets else ():
            for name in self._budgets_over(binding.shape):
                used[name] += 1
                if used[name] > self._allowed[name]:
                    found.add(binding)
        return found.difference(gone)

    def units(self, victims: Sequence[Binding]) -> list[Sequence[Binding]]:
        """Each victim alone, but a gang that would fall below its minimum as a whole."""
        gangs = [self._gang(each) for each in victims] if self._gang_of else [None] * len(victims)
        lost, units = Counter(gangs), dict[object, Sequence[Binding]]()
        for victim, gang in zip(victims, gangs, strict=True):
            if gang and lost[gang] > gang.surplus:
                units[gang] = gang.members
            else:
                units[victim] = (victim,)
        return list(units.values())

    def with_gangs(self, victims: Sequence[Binding]) -> list[Binding]:
        return [each for unit in self.units(victims) for each in unit] if self._gang_of else list(victims)

    def _essential(self, binding: Binding) -> bool:
        gang = self._gang(binding)
        return gang is not None and not gang.surplus and len(gang.members) > 1

    def _within_surplus(self, order: list[Binding], gone: Sequence[Binding]) -> list[Binding]:
        """A gang that may not go whole gives only what it has above its minimum."""
        lost, kept = Counter(map(self._gang, gone)), []
        for binding in reversed(order):
            gang = self._gang(binding)
            lost[gang] += 1
            if gang is None or gang.evictable or lost[gang] <= gang.surplus:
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

    def _budgets_over(self, shape: Shape) -> list[str]:
        if shape not in self._budgets:
            budgets = self._state.objects.budgets_over(shape.spec)
            self._budgets[shape] = [budget.id for budget in budgets]
            self._allowed |= {
                each.id: self._allowance(each) for each in budgets if each.id not in self._allowed
            }
        return self._budgets[shape]

    def _allowance(self, budget: DisruptionBudget) -> int:
        """As Kubernetes' disruption controller works it out, with the waiting pods as unhealthy ones."""
        if budget.allowed is not None:
            return budget.allowed
        state, pods = self._state, PodSet(budget.selector, (budget.namespace,))
        self._waiting += self._unread
        healthy, expected = state.pods.totals(pods)
        expected += sum(count for shape, count in self._waiting if state.covers(pods, shape.traits))
        if budget.max_unavailable is not None:
            return healthy - max(0, expected - _pods(budget.max_unavailable, expected))
        return healthy - _pods(budget.min_available or 0, expected)


def _pods(amount: int | str, total: int) -> int:
    if isinstance(amount, int):
        return amount
    return -(-int(amount[:-1]) * total // 100)
