"""Making room for a gang in an overlay, a few victims at a time, where that is cheapest."""

import heapq
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.gangs.members import Gang, sort_members
from apportion.allocator.placement.preemption.cost import Cost
from apportion.allocator.placement.preemption.rules import Rules
from apportion.allocator.placement.preemption.weakest import Weakest
from apportion.allocator.placement.room import clearable, copies_without
from apportion.allocator.placement.state.columns import RowArray
from apportion.allocator.placement.state.node import Node
from apportion.allocator.placement.view import View

_NODES_COMPARED = 100
_STRIDES = 128
"""A larger gang makes room for several members at each step."""


class Hosts:
    """Where each kind of a gang's members could go if pods were evicted."""

    def __init__(self, view: View, gang: Gang) -> None:
        self.kinds, self.minimum = sort_members(view, gang), gang.minimum
        self._most = np.zeros((len(self.kinds), len(view.nodes.by_row)), np.int32)
        """By kind, then by row: how many could be of use there."""
        for index, (shape, members, _, _) in enumerate(self.kinds):
            bars = [term for term in shape.traits.terms if term.bars]
            alone = shape.spec.host_ports or any(view.state.covers(term.pods, shape.traits) for term in bars)
            rows = clearable(view, shape, gang.bias_for(members[0], view.nodes), in_gang=True)
            self._most[index, rows] = 1 if alone else len(members)
        self.rows = np.flatnonzero(self._most.any(0))
        self.by_count_alone = len(self.kinds) == 1 and view.search(self.kinds[0].shape).by_sums_alone()

    def room(self, node: Node, victims: Sequence[Binding] = ()) -> list[int]:
        """For each kind alone, by amounts."""
        return [
            most and min(most, copies_without(node, victims, kind.shape))
            for kind, most in zip(self.kinds, self._most[:, node.row].tolist(), strict=True)
        ]


class _Step(NamedTuple):
    last_resort: bool
    """It makes no room that is known to be lacking, but it may yet help the packing or a filter."""
    cost: Cost
    row: int


class Clearing:
    def __init__(self, view: View, hosts: Hosts, rows: RowArray, rules: Rules) -> None:
        self.view, self.rules = view.overlay(), rules.afresh()
        self._hosts, self._effort, self._weakest = hosts, rules.effort, view.plugin(Weakest)
        self._unseen = deque(self._weakest.order(rows, rules.ceiling))
        self._reserve = rules.effort.left * 2 // 3
        """The effort that is not spent on looking for cheaper nodes."""
        self._ready: list[_Step] = []
        self._lacking = [len(kind.members) for kind in hosts.kinds]
        """Members that have no room yet."""
        inside = np.zeros(len(view.nodes.by_row), np.bool_)
        inside[rows] = True
        for index, kind in enumerate(hosts.kinds):
            usable = inside[kind.rows] & np.isin(kind.rows, view.search(kind.shape).feasible())
            self._lacking[index] -= int(kind.room[usable].sum())

    def steps(self, checked: bool) -> Iterator[int]:
        """Evict, again and again, and yield the row each time. If `checked`, the caller is asked first."""
        while (self._unseen or self._ready) and not self._effort.exhausted:
            if self._unseen and not self._settled():
                self._consider(self._unseen.popleft())
                continue
            planned = heapq.heappop(self._ready)
            found = self._step_on(planned.row, checked)  # Other steps may have changed it.
            if found and found[0] <= planned:
                self._evict(planned.row, self.rules.with_gangs(found[1]))
                yield planned.row
                self._consider(planned.row)
            elif found:
                heapq.heappush(self._ready, found[0])

    def _settled(self) -> bool:
        """Whether the cheapest step so far will do, without a look at more nodes."""
        if not self._ready or self._ready[0].last_resort:
            return False
        cost, choosy = self._ready[0].cost, self._effort.left > self._reserve
        if cost <= self._weakest.least_cost(self._unseen[0]):
            return True
        return len(self._ready) >= _NODES_COMPARED and not (cost.violations and choosy)

    def _consider(self, row: int) -> None:
        if found := self._step_on(row, checked=False):
            heapq.heappush(self._ready, found[0])

    def _evict(self, row: int, victims: list[Binding]) -> None:
        self._effort.spend(6 * len(victims))
        before = self._usable_room(row)
        for victim in victims:
            self.view.state.vacate(victim)
        self.rules.take(victims)
        for index, room in enumerate(self._usable_room(row)):
            self._lacking[index] -= room - before[index]

    def _usable_room(self, row: int) -> list[int]:
        rooms = zip(self._hosts.room(self.view.nodes[row]), self._hosts.kinds, strict=True)
        return [room if room and self.view.search(kind.shape).allows(row) else 0 for room, kind in rooms]

    def _step_on(self, row: int, checked: bool) -> tuple[_Step, list[Binding]] | None:
        rules, node = self.rules, self.view.nodes[row]
        candidates = rules.candidates(node.bindings)
        turns = rules.sparing_order(candidates)[::-1] if candidates else []
        if not turns or (
            self._hosts.by_count_alone and self._hosts.room(node, turns) == self._hosts.room(node)
        ):
            return None
        self._effort.spend(20 + (10 + len(candidates)) * (2 + len(self._lacking)))
        victims, last_resort = self._next_victims(node, turns)
        if victims and checked and not rules.acceptable(victims):
            victims, last_resort = self._next_victims(node, rules.grow(turns))
        return (_Step(last_resort, rules.cost(victims), row), victims) if victims else None

    def _next_victims(self, node: Node, turns: list[Binding]) -> tuple[list[Binding], bool]:
        """The first that make room for a member that lacks it, and whether they are only a last resort."""
        hosts = self._hosts
        wanted = [index for index, lacking in enumerate(self._lacking) if lacking > 0] or range(
            len(hosts.kinds)
        )
        room, usable = hosts.room(node), self._usable_room(node.row)
        if any(room[index] > usable[index] for index in wanted):  # Some pod is in the way of a filter.
            return turns[:1], False

        def serves(count: int) -> bool:
            after = hosts.room(node, turns[:count])
            return any(after[index] > room[index] for index in wanted)

        count = bisect_left(range(len(turns) + 1), True, key=serves)
        if count > len(turns):
            return [] if hosts.by_count_alone else turns[:1], True
        stride = turns[count : count * (hosts.minimum // _STRIDES + 1)]
        return turns[:count] + [each for each in stride if each.priority == turns[count - 1].priority], False
