"""A gang as it is asked about, and its members sorted into kinds, each with the room that there is for it."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from apportion.allocator.placement.room import copies
from apportion.allocator.placement.search.ranking import UNFIT
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, Ints, Mask, RowArray
from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.view import View

_OUTWEIGHS_SCORES = 2.0**30


class Gang(NamedTuple):
    """One pod is a gang too."""

    shapes: Sequence[Shape]
    minimum: int
    topology: str
    bias: Floats | None
    """By row: which nodes it may use, and which it prefers whatever their scores."""
    vetoes: Mapping[int, Collection[str]]
    """The nodes that a member must avoid, by its index."""

    def bias_for(self, member: int, nodes: Nodes) -> Floats | None:
        if not self.vetoes.get(member):
            return self.bias
        bias = np.zeros(len(nodes.by_row)) if self.bias is None else self.bias.copy()
        bias[[nodes.rows[name] for name in self.vetoes[member] if name in nodes.rows]] = UNFIT
        return bias


def in_order(nodes: Nodes, rows: Sequence[int] | RowArray) -> Floats:
    """A bias for only these rows, the earlier ones first."""
    bias = np.full(len(nodes.by_row), UNFIT)
    bias[np.asarray(rows, np.intp)[::-1]] = np.arange(1 - len(rows), 1) * _OUTWEIGHS_SCORES
    return bias


class Kind(NamedTuple):
    """Members that can take each other's places. Their labels, and so their shapes, may differ."""

    shape: Shape
    members: Sequence[int]
    rows: RowArray
    """Where there is room for one, in ascending order."""
    room: Ints
    """How many each of those has room for, at most."""

    def where(self, kept: Mask) -> "Kind":
        return Kind(self.shape, self.members, self.rows[kept], self.room[kept])

    @property
    def most(self) -> int:
        """No more of its members than this can be placed."""
        return min(len(self.members), int(self.room.sum()))


def sort_members(view: View, gang: Gang) -> list[Kind]:
    """The largest first."""
    alike: dict[tuple[Hashable, Hashable], list[int]] = {}
    for members in _by_shape(gang):
        shape, vetoes = gang.shapes[members[0]], id(gang.vetoes.get(members[0]) or None)
        key = (view.search(shape).ranking, vetoes, shape.traits.terms), (shape.spec.spread, shape.claims)
        alike.setdefault(key, []).extend(members)
    kinds, rooms = [], dict[Hashable, tuple[RowArray, Ints]]()
    for (room, _), members in alike.items():
        if room not in rooms:
            rooms[room] = _room(view, gang, members[0])
        kinds.append(Kind(gang.shapes[members[0]], sorted(members), *rooms[room]))
    return sorted(kinds, key=lambda kind: (-kind.shape.gpus, -kind.shape.cpus, -kind.shape.mem))


def may_fit(nodes: Nodes, kinds: Sequence[Kind], need: int) -> bool:
    """A count of room, so that a gang that is waiting is not half placed at every change."""
    if sum([kind.most for kind in kinds]) < need:
        return False
    if len(kinds) == 1 or need < size(kinds):
        return True
    rows = rows_of(nodes, kinds)
    return all(nodes.free(name)[rows].sum(dtype=np.float64) >= units for name, units in demand(kinds).items())


def size(kinds: Iterable[Kind]) -> int:
    return sum([len(kind.members) for kind in kinds])


def demand(kinds: Iterable[Kind]) -> dict[str, float]:
    """What all the members ask for, less a trace, since it is compared with sums of floats."""
    total: dict[str, float] = {}
    for kind in kinds:
        for name, units in kind.shape.requests.items():
            total[name] = total.get(name, 0) + units * len(kind.members) * (1 - 1e-12)
    return total


def rows_of(nodes: Nodes, kinds: Iterable[Kind]) -> RowArray:
    """Where there is room for any member."""
    useful = np.zeros(len(nodes.by_row), np.bool_)
    for kind in kinds:
        useful[kind.rows] = True
    return useful.nonzero()[0]


def _by_shape(gang: Gang) -> Iterable[list[int]]:
    """The members, grouped by shape and vetoes."""
    if not gang.vetoes and len(set(gang.shapes)) == 1:
        return [list(range(len(gang.shapes)))]
    groups: dict[Hashable, list[int]] = {}
    for member, shape in enumerate(gang.shapes):
        groups.setdefault((shape, id(gang.vetoes.get(member) or None)), []).append(member)
    return groups.values()


def _room(view: View, gang: Gang, member: int) -> tuple[RowArray, Ints]:
    shape, nodes = gang.shapes[member], view.nodes
    rows = view.search(shape).with_room()
    if len(rows) and (bias := gang.bias_for(member, nodes)) is not None:
        rows = rows[bias[rows] != UNFIT]
    if not len(rows):
        return rows, np.zeros(0, np.int64)
    room = copies(nodes, shape, rows)
    for term in shape.traits.terms:
        if term.bars and view.state.covers(term.pods, shape.traits):  # No two of them share a node.
            room[nodes.labels.codes(term.topology_key).column[rows] != 0] = 1
    return rows, room
