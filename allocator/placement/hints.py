"""Queueing hints: which waiting pods are worth another try."""

from collections.abc import Mapping

import numpy as np

from apportion.allocator.placement.events import ClusterEvents
from apportion.allocator.placement.search.eligible import EligibleNodes
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Ints, RowArray
from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.view import View

_MOST_EVENTS = 200
"""With more kinds of pod come or gone, trying a pod is quicker than testing it against each."""


class QueueingHints:
    """Tests pods against some events and the room that is left. A no is sure, and a yes is not.

    Room that has been taken since counts as left, until `refresh`.
    """

    def __init__(self, view: View, events: ClusterEvents) -> None:
        self._view, self._nodes, self._events = view, view.nodes, events
        self._rows = np.fromiter(events.roomier, np.intp, len(events.roomier))
        self._rooms: dict[EligibleNodes, _MostRoom] = {}
        self._sweeping = events.specs_changed or len(events.arrived) + len(events.left) > _MOST_EVENTS
        self._roomier = bool(events.roomier)
        self._position = view.nodes.position

    def refresh(self) -> None:
        if self._position != self._nodes.position:
            self._position, self._rooms = self._nodes.position, {}

    def has_total_room_for(self, amounts: Mapping[str, int]) -> bool:
        """Whether all nodes together have that much free."""
        return self._nodes.have_in_all(amounts)

    def could_help(self, pod: Shape) -> bool:
        return (pod.dependent and self._is_eased(pod)) or (self._roomier and self._has_room_for(pod))

    def _is_eased(self, pod: Shape) -> bool:
        filters = self._view.search(pod).stage.filters
        return self._sweeping or any(each.eased(pod, self._events) for each in filters)

    def _has_room_for(self, pod: Shape) -> bool:
        eligible = self._view.search(pod).ranking.eligible
        room = self._rooms.get(eligible)
        if room is None:
            eligible.refresh()
            room = self._rooms[eligible] = _MostRoom(
                self._nodes, self._rows[eligible.places[self._rows] >= 0]
            )
        return room.may_hold(pod)


class _MostRoom:
    """The most of each resource that any of some nodes has free, among those that can take one more pod."""

    def __init__(self, nodes: Nodes, rows: RowArray) -> None:
        self._nodes = nodes
        self._rows = rows[nodes.loads(rows).pod_room > 0] if len(rows) else rows
        self._any = len(self._rows) > 0
        self._most: dict[str, int] = {}
        self._gpu_room = _largest(nodes.loads(self._rows).gpu_room) if self._any else 0

    def may_hold(self, pod: Shape) -> bool:
        if not self._any or pod.gpus > self._gpu_room:
            return False
        for name, units in pod.requests.items():
            if name not in self._most:
                self._most[name] = _largest(self._nodes.free(name)[self._rows])
            if self._most[name] < units:
                return False
        return True


def _largest(column: Ints) -> int:
    return column.item(column.argmax())  # For a few rows, `max` takes five times as long.
