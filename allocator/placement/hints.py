"""Queueing hints: which waiting pods are worth another try."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from apportion.allocator.placement.events import ClusterEvents
from apportion.allocator.placement.search.eligible import EligibleNodes
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Ints, RowArray
from apportion.allocator.placement.view import View

_MOST_EVENTS = 200
"""With more kinds of pod come or gone, trying a pod is quicker than testing it against each."""
_MOST_SINGLY = 8


class QueueingHints:
    """Tests pods against some events and the room that is left. A no is sure, and a yes is not.

    Room that has been taken since counts as left, until `refresh`.
    """

    def __init__(self, view: View, events: ClusterEvents) -> None:
        self._view, self._nodes, self._events = view, view.nodes, events
        self._rows: RowArray | None = None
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
            room = self._rooms[eligible] = _MostRoom(self._loads_among(eligible))
        return room.may_hold(pod)

    def _loads_among(self, eligible: EligibleNodes) -> list[Any]:
        """Of the nodes that have gained room and can take one more pod."""
        nodes, roomier = self._nodes, self._events.roomier
        eligible.refresh()
        if len(roomier) <= _MOST_SINGLY:
            loads = [nodes.loads(row) for row in roomier if eligible.places.item(row) >= 0]
            return [load for load in loads if load.pod_room > 0]
        if self._rows is None:
            self._rows = np.fromiter(roomier, np.intp, len(roomier))
        rows = self._rows[eligible.places[self._rows] >= 0]
        rows = rows[nodes.loads(rows).pod_room > 0]
        return [nodes.loads(rows)] if len(rows) else []


class _MostRoom:
    """The most of each resource that any of some nodes has free."""

    def __init__(self, loads: list[Any]) -> None:
        self._loads = loads
        self._most: dict[str, int] = {}
        self._gpu_room = max([_largest(load.gpu_room) for load in loads]) if loads else 0

    def may_hold(self, pod: Shape) -> bool:
        if not self._loads or pod.gpus > self._gpu_room:
            return False
        for name, units in pod.requests.items():
            if name not in self._most:
                self._most[name] = max([_largest(load.free_of(name)) for load in self._loads])
            if self._most[name] < units:
                return False
        return True


def _largest(units: int | Ints) -> int:
    return units if isinstance(units, int) else units.item(units.argmax())  # `max` takes five times as long.
