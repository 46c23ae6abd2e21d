"""Disruption budgets: how many more of their pods may be evicted."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.terms import PodSet
from apportion.proto.messages.pod_specs import DisruptionBudget, PodCount


class Budgets:
    """Serves one question. Only the budgets that it meets are worked out."""

    def __init__(self, state: State, waiting: Iterable[tuple[Shape, int]]) -> None:
        self._state, self._unread = state, waiting
        self._by_shape: dict[Shape, list[str]] = {}
        self.allowed: dict[str, int] = {}
        """By id, for those that `over` has named."""

    def over(self, pod: Shape) -> list[str]:
        if pod not in self._by_shape:
            budgets = self._state.objects.budgets_over(pod.spec)
            self._by_shape[pod] = [budget.id for budget in budgets]
            for budget in budgets:
                if budget.id not in self.allowed:
                    self.allowed[budget.id] = self._allowance(budget)
        return self._by_shape[pod]

    @cached_property
    def _waiting(self) -> Counter[str]:
        """How many pending pods each budget has."""
        waiting = Counter[str]()
        for shape, count in self._unread:
            for budget in self._state.objects.budgets_over(shape.spec):
                waiting[budget.id] += count
        return waiting

    def _allowance(self, budget: DisruptionBudget) -> int:
        """As Kubernetes' disruption controller works it out, with the waiting pods as unhealthy ones."""
        if budget.allowed is not None:
            return budget.allowed
        healthy, placed = self._state.pods.totals(PodSet(budget.selector, (budget.namespace,)))
        expected = placed + self._waiting[budget.id]
        if budget.max_unavailable is not None:
            return healthy - max(0, expected - _pods(budget.max_unavailable, expected))
        return healthy - _pods(budget.min_available or 0, expected)


def _pods(amount: PodCount, total: int) -> int:
    """A percentage is rounded up."""
    return amount if isinstance(amount, int) else -(-int(amount[:-1]) * total // 100)
