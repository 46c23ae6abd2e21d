"""Victims for one pod: on each node the fewest that serve, and then the node where they cost least."""

from collections.abc import Iterator
from functools import cache

from apportion.allocator.placement.bindings import Assignment, Binding, Plan
from apportion.allocator.placement.preemption.cost import Choice, Cost, importance
from apportion.allocator.placement.preemption.rules import Rules
from apportion.allocator.placement.preemption.trials import Victims, fewest, trial_of
from apportion.allocator.placement.preemption.weakest import Weakest
from apportion.allocator.placement.room import clearable, copies_without, fewest_to_go
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats
from apportion.allocator.placement.state.node import Node
from apportion.allocator.placement.view import View

_CANDIDATES = 100
"""kube-scheduler compares as many, or a tenth of the nodes, at random. These are the most promising."""


class SinglePreemption:
    def __init__(self, view: View, pod: Shape, rules: Rules) -> None:
        self._view, self._pod, self._rules, self._effort = view, pod, rules, rules.effort
        self._best: Victims | None = None
        self._overlay = cache(view.overlay)

    def choose(self, bias: Floats | None) -> Choice | None:
        weakest, compared, chosen = self._view.plugin(Weakest), 0, ""
        for row in weakest.order(clearable(self._view, self._pod, bias), self._rules.ceiling):
            best = self._best and self._best[0]
            enough = best and (
                best <= weakest.least_cost(row) or (compared >= _CANDIDATES and not best.violations)
            )
            if enough or self._effort.exhausted:
                break
            node = self._view.nodes[row]
            candidates = self._rules.candidates(node.bindings)
            if not candidates or not copies_without(node, candidates, self._pod):
                continue
            if best and best <= self._least_cost(node, candidates):
                compared += 1
            elif found := self._victims_on(node, candidates):
                compared += 1
                if best is None or found[0] < best:
                    self._best, chosen = found, node.name
        return self._best and Choice(self._best[0], Plan([Assignment(0, self._pod, chosen)], self._best[1]))

    def _least_cost(self, node: Node, candidates: list[Binding]) -> Cost:
        self._effort.spend(len(candidates))
        return Cost.at_least(fewest_to_go(node, candidates, self._pod), *min(map(importance, candidates)))

    def _victims_on(self, node: Node, candidates: list[Binding]) -> Victims | None:
        rules = self._rules
        order = rules.sparing_order(candidates)
        if len(order) < len(candidates) and not copies_without(node, order, self._pod):
            return None
        self._effort.spend(30)
        found = self._fewest(node, order)
        if found is None or rules.acceptable(found[1]):
            return found
        for allowed in self._allowed_sets(order):
            found = self._fewest(node, [each for each in order if each in allowed])
            if found and rules.acceptable(found[1]):
                return found
        return None

    def _allowed_sets(self, order: list[Binding]) -> Iterator[set[Binding]]:
        """As many as the caller accepts: the least important first, or else the most useful."""
        wanted = self._pod.requests

        def use(victim: Binding) -> float:
            return sum(min(victim.shape.requests.get(name, 0) / units, 1) for name, units in wanted.items())

        for turns in (order[::-1], sorted(order, key=use)[::-1]):
            yield set(self._rules.grow(turns))

    def _fewest(self, node: Node, order: list[Binding]) -> Victims | None:
        assignments = [Assignment(0, self._pod, node.name)]
        trial = trial_of(self._view, self._overlay, assignments, self._effort)
        trial.take(order)
        found = fewest(trial, order, self._rules, self._best and self._best[0]) if trial.holds() else None
        trial.close()
        return found
