"""Victims for a gang: make room for each member where it is cheapest, then spare all that can be spared."""

import heapq
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from apportion.allocator.placement.bindings import Assignment, Binding, Plan
from apportion.allocator.placement.effort import Effort
from apportion.allocator.placement.gangs.members import Gang, in_order, sort_members
from apportion.allocator.placement.gangs.planner import plan_gang
from apportion.allocator.placement.preemption.rules import Cost, Rules
from apportion.allocator.placement.preemption.single import clearable
from apportion.allocator.placement.preemption.trials import Filtered, Sums, Trial, fewest, needs_filters
from apportion.allocator.placement.preemption.weakest import Weakest
from apportion.allocator.placement.room import copies_without
from apportion.allocator.placement.state.columns import RowArray
from apportion.allocator.placement.state.node import Node
from apportion.allocator.placement.view import View

_DOMAINS_COMPARED = 8
_NODES_COMPARED = 100
_STRIDES = 128
_STEPS_PER_PLAN = 80
_THINNING_STEPS = 30_000

_Result = tuple[Cost, Plan]


class GangPreemption:
    def __init__(self, view: View, gang: Gang, rules: Rules, effort: Effort) -> None:
        self._view, self._gang, self._rules, self._effort = view, gang, rules, effort
        self._kinds, self._weakest = sort_members(view, gang), view.plugin(Weakest)
        self._hosts = np.zeros((len(self._kinds), len(view.nodes.by_row)), np.bool_)
        """By kind, then by row."""
        for index, kind in enumerate(self._kinds):
            self._hosts[index, clearable(view, kind.shape, gang.bias_for(kind.members[0], view.nodes))] = True
        self._uniform = len(self._kinds) == 1 and view.search(self._kinds[0].shape).by_sums_alone()

    def plan(self) -> Plan | None:
        results: list[_Result] = []
        for rows in self._domains():
            if len(results) == _DOMAINS_COMPARED or self._effort.exhausted:
                break
            if self._could_serve(rows) and (result := self._plan_on(rows)):
                results.append(result)
        return self._thinned(min(results, key=lambda result: result[0])[1]) if results else None

    def _domains(self) -> Iterator[RowArray]:
        """Those with the least important pods first and, of those, the ones that lack least."""
        rows = np.flatnonzero(self._hosts.any(0))
        if not self._gang.topology:
            yield rows
            return
        codes = self._view.nodes.labels.codes(self._gang.topology)
        room = sum(np.bincount(codes.column[each.rows], each.room, len(codes.values)) for each in self._kinds)
        lowest: dict[int, int] = {}
        order = self._weakest.order(rows, self._rules.ceiling)
        for row, domain in zip(order, codes.column[order].tolist(), strict=True):
            if domain not in lowest:
                lowest[domain] = self._weakest.least_cost(row).top_priority
        lowest.pop(0, None)
        for domain in sorted(lowest, key=lambda domain: (lowest[domain], -np.asarray(room)[domain])):
            yield rows[codes.column[rows] == domain]

    def _could_serve(self, rows: RowArray) -> bool:
        """Whether there would be room with every candidate gone, going by each kind alone."""
        room = [0] * len(self._kinds)
        for node in map(self._view.nodes.__getitem__, rows.tolist()):
            more = self._room(node, self._rules.candidates(node.bindings))
            room = [min(len(kind.members), a + b) for kind, a, b in zip(self._kinds, room, more, strict=True)]
            if sum(room) >= self._gang.minimum:
                return True
        return False

    def _room(self, node: Node, victims: Sequence[Binding]) -> list[int]:
        """For each kind."""
        return [
            min(len(kind.members), copies_without(node, victims, kind.shape)) if hosted else 0
            for kind, hosted in zip(self._kinds, self._hosts[:, node.row].tolist(), strict=True)
        ]

    def _plan_on(self, rows: RowArray) -> _Result | None:
        work, rules, cleared, due = self._view.overlay(), self._rules.afresh(), dict[int, None](), 1
        for number, row in enumerate(self._steps(work, rows, rules), 1):
            cleared[row] = None
            if number >= due:
                due = number + 1 + number // 8
                if assignments := self._try(work, rows, list(cleared)):
                    return self._spared(assignments, list(rules.gone))
        assignments = self._try(work, rows, list(cleared)) if cleared else None
        return self._spared(assignments, list(rules.gone)) if assignments else None

    def _try(self, work: View, rows: RowArray, cleared: list[int]) -> list[Assignment] | None:
        """Room that is free anyway is used first, and then the nodes that cost least."""
        self._effort.spend(_STEPS_PER_PLAN)
        bias = in_order(work.nodes, np.concatenate((rows[~np.isin(rows, cleared)], cleared)))
        return plan_gang(work, self._gang._replace(bias=bias), self._part_of(self._effort))

    def _steps(self, work: View, rows: RowArray, rules: Rules) -> Iterator[int]:
        """Take the cheapest victims that make more room on some node, again and again. Yields its row."""
        unseen, ready = deque(self._weakest.order(rows, self._rules.ceiling)), list[tuple[Cost, int]]()

        def consider(row: int) -> None:
            if step := self._step(work.nodes[row], rules):
                heapq.heappush(ready, (step[0], row))

        while (unseen or ready) and not self._effort.exhausted:
            if unseen and not (ready and self._settled(ready, self._weakest.least_cost(unseen[0]))):
                consider(unseen.popleft())
                continue
            cost, row = heapq.heappop(ready)
            step = self._step(work.nodes[row], rules)  # Other steps may have changed it.
            if step and step[0] <= cost:
                self._effort.spend(6 * len(step[1]))
                for victim in step[1]:
                    work.state.vacate(victim)
                rules.take(step[1])
                yield row
            consider(row)

    def _settled(self, ready: list[tuple[Cost, int]], least_unseen: Cost) -> bool:
        cheapest = ready[0][0]
        return cheapest <= least_unseen or (len(ready) >= _NODES_COMPARED and not cheapest.violations)

    def _step(self, node: Node, rules: Rules) -> tuple[Cost, list[Binding]] | None:
        candidates = rules.candidates(node.bindings)
        if not candidates:
            return None
        self._effort.spend(30 + 3 * len(candidates))
        turns = rules.sparing_order(candidates)[::-1]
        victims = self._enough(node, turns)
        if victims and not rules.acceptable(victims):
            self._effort.spend(len(turns) * (5 + len(rules.gone) // 4))
            victims = self._enough(node, rules.grow(turns))
        victims = rules.with_gangs(victims)
        return (Cost.of(victims, len(rules.violating(victims))), victims) if victims else None

    def _enough(self, node: Node, turns: list[Binding]) -> list[Binding]:
        """The first that make room for one more member. If amounts are not all that matters, any may help."""
        room = self._room(node, ())
        count = bisect_left(
            range(len(turns) + 1), True, key=lambda count: self._room(node, turns[:count]) != room
        )
        if count > len(turns):
            return turns[:1] if any(room) and not self._uniform else []
        # A large gang takes longer strides, among pods of the same priority.
        stride = turns[count : count * (self._gang.minimum // _STRIDES + 1)]
        return turns[:count] + [each for each in stride if each.priority == turns[count - 1].priority]

    def _spared(self, assignments: list[Assignment], gone: list[Binding]) -> _Result | None:
        view = self._view
        trial: Trial = (
            Filtered(view.overlay(), assignments, self._effort)
            if needs_filters(view, assignments)
            else Sums(view.nodes, assignments, self._effort)
        )
        trial.take(gone)
        found = fewest(trial, self._rules.sparing_order(gone), self._rules) if trial.holds() else None
        return found and (found[0], Plan(assignments, found[1]))

    def _thinned(self, plan: Plan) -> Plan:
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
        return Plan([each._replace(gpus=None) for each in assignments], victims)

    def _part_of(self, effort: Effort) -> Effort:
        """So that one hard arrangement does not use up all."""
        return Effort(5_000 + 200 * len(self._gang.shapes), effort)
