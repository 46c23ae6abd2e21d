"""Placing members by counting room, for gangs that only amounts constrain. No member is searched for."""

from collections.abc import Sequence

import numpy as np

from apportion.allocator.placement.bindings import Assignment
from apportion.allocator.placement.gangs.members import Gang, Kind
from apportion.allocator.placement.room import copies
from apportion.allocator.placement.search.ranking import UNFIT
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Ints, RowArray
from apportion.allocator.placement.view import View


def first_fit(view: View, gang: Gang, kind: Kind) -> list[Assignment]:
    """Fill the nodes in the order of the gang's bias. There must be room for all."""
    order = _preferred_first(gang, kind.rows)[: len(kind.members)]
    return _assign(view, gang, kind, kind.rows[order], kind.room[order])


def in_bulk(view: View, gang: Gang, kinds: Sequence[Kind], scored: bool) -> list[Assignment] | None:
    """The nodes are scored once for each kind. Its members fill the best, or spread as the policy would."""
    view, found = view.overlay(), list[Assignment]()
    nodes = view.nodes
    pod_room = nodes.loads(slice(None)).pod_room.copy()
    for kind in kinds:
        count, rows = len(kind.members), kind.rows
        rows = _best_first(view, kind) if scored else rows[_preferred_first(gang, rows)]
        room = np.minimum(copies(nodes, kind.shape, rows), pod_room[rows])
        if room.sum() < count:
            return None
        spreads = scored and not _packs(view, kind.shape, rows, room)
        taken = _in_proportion(room, count) if spreads else (count - (room.cumsum() - room)).clip(0, room)
        rows, taken = rows[taken > 0], taken[taken > 0]
        found += _assign(view, gang, kind, rows, taken)
        if kind is not kinds[-1]:
            pod_room[rows] -= taken
            for row, members in zip(rows.tolist(), taken.tolist(), strict=True):
                _take(view, kind.shape, row, members)
    return found


def _preferred_first(gang: Gang, rows: RowArray) -> RowArray:
    return np.arange(len(rows)) if gang.bias is None else np.argsort(-gang.bias[rows], kind="stable")


def _best_first(view: View, kind: Kind) -> RowArray:
    bias = np.full(len(view.nodes.by_row), UNFIT)
    bias[kind.rows] = 0
    rows, totals = view.search(kind.shape).candidates(bias)
    return rows[np.argsort(-totals, kind="stable")]


def _packs(view: View, pod: Shape, rows: RowArray, room: Ints) -> bool:
    """Whether the policy thinks more of a node once that is nearly full of such pods."""
    roomy = int((room > 1).argmax())
    row, trial = rows.item(roomy), view.overlay()
    _take(trial, pod, row, max(0, room.item(roomy) - 1))
    before, after = (each.search(pod).candidates() for each in (view, trial))
    return bool(after[1][after[0] == row].sum() > before[1][before[0] == row].sum())


def _in_proportion(room: Ints, count: int) -> Ints:
    """What rounding leaves goes to the first nodes."""
    taken: Ints = room * count // room.sum()
    taken[np.flatnonzero(taken < room)[: count - taken.sum()]] += 1
    return taken


def _take(view: View, pod: Shape, row: int, count: int) -> None:
    view.nodes.add_free(row, {name: -units * count for name, units in pod.requests.items()})


def _assign(view: View, gang: Gang, kind: Kind, rows: RowArray, counts: Ints) -> list[Assignment]:
    members, shapes = iter(kind.members), gang.shapes
    return [
        Assignment(member, shapes[member], node.name)
        for node, count in zip(view.nodes.at(rows), counts.tolist(), strict=True)
        for _, member in zip(range(count), members, strict=False)
    ]
