"""Bin packing, for a gang of mixed sizes that does not fit when each member takes its best node.

It fills one node after another as fully as it can, and goes back when the rest cannot hold what is left. It
knows amounts, and which members may not share a node. The other filters judge its answer afterwards.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from operator import le, mul, sub

import numpy as np

from apportion.allocator.placement.effort import Effort
from apportion.allocator.placement.filters.ports import clash
from apportion.allocator.placement.gangs.members import Kind, demand, rows_of, size
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.state.columns import Floats

Counts = tuple[int, ...]
"""A number of members for each kind."""
MOST_KINDS = 128
_FIRST_STEPS = 20_000
_MOST_FILLINGS = 300
"""That are compared for one node."""


class Packing:
    def __init__(self, state: State, kinds: Sequence[Kind], bias: Floats | None, effort: Effort) -> None:
        nodes, wanted = state.nodes, demand(kinds)
        self._kinds, self._effort = kinds, effort
        rows = rows_of(nodes, kinds)
        effort.spend(200 + len(kinds) * (2 * len(kinds) + len(rows) // 50))
        # One pod is an amount like the others.
        free = np.array([nodes.loads(rows).pod_room, *(nodes.free(name)[rows] for name in wanted)])
        self._sizes = [(1, *(kind.shape.requests.get(name, 0) for name in wanted)) for kind in kinds]
        room = np.zeros((len(kinds), len(nodes.by_row)), np.int64)
        for index, kind in enumerate(kinds):
            room[index, kind.rows] = np.minimum(kind.room, len(kind.members))
        # A member weighs its dominant share of all that is free, and so does a node.
        totals = free.sum(1, dtype=np.float64).clip(1)
        self._weights: list[float] = (np.array(self._sizes, np.float64) / totals).max(1).tolist()
        worth = (free[1:] / totals[1:, None]).sum(0) if bias is None else bias[rows]
        order = np.argsort(-worth, kind="stable")
        # No kind needs more nodes to choose from than the gang has members.
        useful = room[:, rows[order]] > 0
        order = order[(useful & (useful.cumsum(1) <= size(kinds))).any(0)]
        free, room = free[:, order], room[:, rows[order]]
        self._rows: list[int] = rows[order].tolist()
        self._free, self._room = free.T.tolist(), room.T.tolist()
        self._later_free, self._later_room = _sums_from_each(free), _sums_from_each(room)
        self._rivals = [
            {j for j, other in enumerate(kinds) if _apart(state, kind.shape, other.shape)} for kind in kinds
        ]
        self._fillings: dict[tuple[Counts, Counts], list[Counts]] = {}
        self._failed: set[tuple[int, Counts]] = set()
        """Each is a node, and members that do not fit on the nodes from there on."""

    def solve(self) -> list[Kind] | None:
        """The kinds cut into parts, each of which has one row. None if there is no way, or none was found."""
        return self._search(self._fullest, Effort(_FIRST_STEPS, self._effort)) or self._search(
            self._most_plentiful, self._effort
        )

    def _search(self, ways: Callable[[int, Counts], list[Counts]], effort: Effort) -> list[Kind] | None:
        left = tuple(len(kind.members) for kind in self._kinds)
        trail, filled, failed = [(left, iter(ways(0, left)))], list[Counts](), self._failed
        while trail and effort.spend(5 + 2 * len(left)) and not self._effort.exhausted:
            depth, (left, options) = len(trail), trail[-1]
            del filled[depth - 1 :]
            filling = next(options, None)
            if filling is None:
                failed.add((depth - 1, trail.pop()[0]))
                continue
            filled.append(filling)
            left = tuple(map(sub, left, filling))
            if not any(left):
                return self._parts(filled)
            if (depth, left) not in failed and self._may_hold(depth, left):
                trail.append((left, iter(ways(depth, left))))
        return None

    def _may_hold(self, first: int, left: Counts) -> bool:
        """Whether the nodes from `first` on have enough in all."""
        wanted = [sum(map(mul, left, amounts)) * (1 - 1e-12) for amounts in zip(*self._sizes, strict=True)]
        return all(map(le, left, self._later_room[first])) and all(map(le, wanted, self._later_free[first]))

    def _fullest(self, node: int, left: Counts) -> list[Counts]:
        """Ways to fill a node: the fullest first and, of those, the ones with the largest members."""
        key = tuple(self._free[node]), tuple(map(min, self._room[node], left))
        if key not in self._fillings:
            found = list(islice(self._fill(*key, ()), _MOST_FILLINGS))
            self._fillings[key] = sorted(found, key=self._weight, reverse=True)
        return self._fillings[key]

    def _most_plentiful(self, node: int, left: Counts) -> list[Counts]:
        """Of the fullest ways, first those that take from the kinds of which most is left."""
        ways = self._fullest(node, left)
        self._effort.spend(len(ways) * 2)
        plenty = [count * weight * weight for count, weight in zip(left, self._weights, strict=True)]
        return sorted(ways, key=lambda way: (-self._weight(way), -sum(map(mul, way, plenty))))

    def _weight(self, filling: Counts) -> float:
        return float(round(sum(map(mul, filling, self._weights)), 12))

    def _fill(self, free: Counts, most: Counts, chosen: Counts) -> Iterator[Counts]:
        index = len(chosen)
        if index == len(most):
            yield chosen
            return
        self._effort.spend(3)
        amounts, rivals = self._sizes[index], self._rivals[index]
        fitting = min(most[index], *(has // units for has, units in zip(free, amounts, strict=True) if units))
        if any(chosen[other] for other in rivals if other < index):
            fitting = 0
        elif index in rivals:
            fitting = min(fitting, 1)
        # To leave out a member that fits is useful only if a later kind can take its place.
        for count in range(fitting, -1 if any(most[index + 1 :]) else fitting - 1, -1):
            rest = tuple([has - count * units for has, units in zip(free, amounts, strict=True)])
            yield from self._fill(rest, most, (*chosen, count))

    def _parts(self, filled: list[Counts]) -> list[Kind]:
        parts = []
        for index, kind in enumerate(self._kinds):
            members = iter(kind.members)
            for row, filling in zip(self._rows, filled, strict=False):
                if count := filling[index]:
                    parts.append(
                        Kind(kind.shape, list(islice(members, count)), np.array([row]), np.array([count]))
                    )
        return parts


def _sums_from_each(table: np.ndarray) -> list[list[float]]:
    """For each column, and one past the last, the sums of it and all later ones."""
    sums: list[list[float]] = table[:, ::-1].cumsum(1, np.float64)[:, ::-1].T.tolist()
    return [*sums, [0] * len(table)]


def _apart(state: State, one: Shape, other: Shape) -> bool:
    """Whether two members may not share a node."""
    if any(clash(ours, theirs) for ours in one.spec.host_ports for theirs in other.spec.host_ports):
        return True
    pairs = ((one, other), (other, one))
    return any(term.bars and state.covers(term.pods, b.traits) for a, b in pairs for term in a.traits.terms)
