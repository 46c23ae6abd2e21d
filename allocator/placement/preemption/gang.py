"""Victims for a gang: make room for each member where it is cheapest, then spare all that can be spared."""

from collections.abc import Iterator

import numpy as np

from apportion.allocator.placement.bindings import Assignment, Binding, Plan
from apportion.allocator.placement.effort import Effort
from apportion.allocator.placement.gangs.members import Gang, in_order
from apportion.allocator.placement.gangs.planner import plan_gang
from apportion.allocator.placement.preemption.clearing import Clearing, Hosts
from apportion.allocator.placement.preemption.cost import Choice, Cost
from apportion.allocator.placement.preemption.rules import Rules
from apportion.allocator.placement.preemption.trials import fewest, trial_of
from apportion.allocator.placement.preemption.weakest import Weakest
from apportion.allocator.placement.state.columns import RowArray
from apportion.allocator.placement.view import View

_DOMAINS_COMPARED = 8
_STEPS_PER_PLAN = 80
_THINNING_STEPS = 30_000


class GangPreemption:
    def __init__(self, view: View, gang: Gang, rules: Rules) -> None:
        self._view, self._gang, self._rules, self._effort = view, gang, rules, rules.effort
        self._hosts = Hosts(view, gang)

    def choose(self) -> Choice | None:
        results: list[Choice] = []
        for rows in self._domains():
            if len(results) == _DOMAINS_COMPARED or self._effort.exhausted:
                break
            if self._could_serve(rows) and (result := self._plan_on(rows)):
                results.append(result)
        return self._thinned(min(results, key=lambda result: result.cost).plan) if results else None

    def _domains(self) -> Iterator[RowArray]:
        """Those with the least important pods first and, of those, the ones that lack least."""
        rows = self._hosts.rows
        if not self._gang.topology:
            yield rows
            return
        codes, kinds = self._view.nodes.labels.codes(self._gang.topology), self._hosts.kinds
        weakest = self._view.plugin(Weakest)
        room = sum(np.bincount(codes.column[each.rows], each.room, len(codes.values)) for each in kinds)
        lowest: dict[int, int] = {}
        order = weakest.order(rows, self._rules.ceiling)
        for row, domain in zip(order, codes.column[order].tolist(), strict=True):
            if domain not in lowest:
                lowest[domain] = weakest.least_cost(row).top_priority
        lowest.pop(0, None)
        for domain in sorted(lowest, key=lambda domain: (lowest[domain], -np.asarray(room)[domain])):
            yield rows[codes.column[rows] == domain]

    def _could_serve(self, rows: RowArray) -> bool:
        """Whether there would be room with every candidate gone, going by each kind alone."""
        kinds = self._hosts.kinds
        room = [0] * len(kinds)
        for node in map(self._view.nodes.__getitem__, rows.tolist()):
            more = self._hosts.room(node, self._rules.candidates(node.bindings))
            room = [min(len(kind.members), a + b) for kind, a, b in zip(kinds, room, more, strict=True)]
            if sum(room) >= self._gang.minimum:
                return True
        return False

    def _plan_on(self, rows: RowArray) -> Choice | None:
        """It is slow to ask the caller at every step, so first see whether it accepts the cheapest."""
        result = self._clear(rows, checked=False)
        if result is None or self._rules.acceptable(result.plan.victims):
            return result
        return self._clear(rows, checked=True)

    def _clear(self, rows: RowArray, checked: bool) -> Choice | None:
        clearing = Clearing(self._view, self._hosts, rows, self._rules)
        cleared, due, assignments = dict[int, None](), 1, None
        for number, row in enumerate(clearing.steps(checked), 1):
            cleared[row] = None
            if number >= due:
                due = number + 1 + number // 8
                if assignments := self._try(clearing.view, rows, list(cleared)):
                    break
        if cleared and not assignments:
            assignments = self._try(clearing.view, rows, list(cleared))
        return self._spared(assignments, list(clearing.rules.gone)) if assignments else None

    def _try(self, work: View, rows: RowArray, cleared: list[int]) -> list[Assignment] | None:
        """Room that is free anyway is used first, and then the nodes that cost least."""
        self._effort.spend(_STEPS_PER_PLAN)
        bias = in_order(work.nodes, np.concatenate((rows[~np.isin(rows, cleared)], cleared)))
        return plan_gang(work, self._gang._replace(bias=bias), self._part_of(self._effort))

    def _spared(self, assignments: list[Assignment], gone: list[Binding]) -> Choice | None:
        trial = trial_of(self._view, self._view.overlay, assignments, self._effort)
        trial.take(gone)
        found = fewest(trial, self._rules.sparing_order(gone), self._rules) if trial.holds() else None
        return found and Choice(found[0], Plan(assignments, found[1]))

    def _thinned(self, plan: Plan) -> Choice:
        """Spare also the victims that another arrangement of the gang can do without."""
        work, assignments, victims = self._view.overlay(), plan.assignments, list[Binding]()
        effort = Effort(_THINNING_STEPS)
        traits = {victim: work.state.vacate(victim) for victim in plan.victims}
        for unit in self._rules.units(self._rules.sparing_order(plan.victims)):
            if effort.spend(_STEPS_PER_PLAN + 12 * len(unit)):
                for victim in unit:
                    work.state.occupy(victim, traits[victim])
                if found := plan_gang(work, self._gang, self._part_of(effort), scored=False):
                    assignments = found
                    continue
                for victim in unit:
                    work.state.vacate(victim)
            victims += unit
        cost = Cost.of(victims, len(self._rules.violating(victims))) if victims else Cost(0, 0, 0, 0, 0)
        return Choice(cost, Plan([each._replace(gpus=None) for each in assignments], victims))

    def _part_of(self, effort: Effort) -> Effort:
        """So that one hard arrangement does not use up all."""
        return Effort(5_000 + 200 * len(self._gang.shapes), effort)
