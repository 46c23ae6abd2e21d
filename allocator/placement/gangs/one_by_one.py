"""Placing members one after another in an overlay, each on its best node, under every filter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from apportion.allocator.placement.bindings import Assignment, Binding
from apportion.allocator.placement.effort import Effort
from apportion.allocator.placement.gangs.members import Gang, Kind, size
from apportion.allocator.placement.search.ranking import UNFIT
from apportion.allocator.placement.state.columns import Floats
from apportion.allocator.placement.view import View

STEPS_PER_SEARCH = 40


class _Choice(NamedTuple):
    kind: int
    row: int
    binding: Binding | None
    """None once that has failed, and the row is closed to the kind."""


class OneByOne:
    """The kinds go in their order. One that depends on other pods is passed over until it fits."""

    def __init__(self, view: View, gang: Gang, kinds: Sequence[Kind], effort: Effort) -> None:
        self._view, self._gang, self._kinds, self._effort = view.overlay(), gang, kinds, effort
        self._biases: dict[int, Floats] = {}
        self._placed = [0] * len(kinds)
        self._open = 0
        """The kinds before this one are done with."""
        self._retreated = False
        self._choices: list[_Choice] = []
        self._assignments: list[Assignment] = []

    def place(self, need: int, backtrack: bool = False) -> list[Assignment] | None:
        whole = need == size(self._kinds)
        while len(self._assignments) < need:
            if not (self._advance(whole) or (backtrack and not self._effort.exhausted and self._retreat())):
                return None
        return self._assignments

    def _advance(self, whole: bool) -> bool:
        for index in range(self._open, len(self._kinds)):
            kind = self._kinds[index]
            if self._placed[index] < len(kind.members):
                member = kind.members[self._placed[index]]
                search = self._view.search(self._gang.shapes[member])
                if not self._effort.spend(STEPS_PER_SEARCH):
                    return False
                if node := search.best(self._bias(index)):
                    self._put(index, member, node.row)
                    return True
                if search.cluster_filters():
                    continue
                if whole:
                    return False
            if index == self._open:
                self._open += 1
                self._biases.pop(index, None)
        return False

    def _put(self, kind: int, member: int, row: int) -> None:
        binding = self._view.bind(self._gang.shapes[member], self._view.nodes[row])
        self._placed[kind] += 1
        self._choices.append(_Choice(kind, row, binding))
        self._assignments.append(Assignment(member, binding.shape, binding.node, binding.gpus))

    def _retreat(self) -> bool:
        """Take back the latest member, and close its node to its kind, which would fare no better."""
        self._open, self._retreated = 0, True
        while self._choices:
            kind, row, binding = self._choices.pop()
            self._biases.pop(kind, None)
            if binding:
                self._view.unbind(binding)
                self._placed[kind] -= 1
                self._assignments.pop()
                self._choices.append(_Choice(kind, row, None))
                return True
        return False

    def _bias(self, kind: int) -> Floats:
        bias = self._biases.get(kind)
        if bias is None:
            rows, preferred = self._kinds[kind].rows, self._gang.bias
            bias = self._biases[kind] = np.full(len(self._view.nodes.by_row), UNFIT)
            bias[rows] = 0 if preferred is None else preferred[rows]
            if self._retreated:
                bias[[each.row for each in self._choices if each.kind == kind and not each.binding]] = UNFIT
        return bias
