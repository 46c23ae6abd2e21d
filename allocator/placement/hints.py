"""Queueing hints: which waiting pods are worth another try."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from apportion.allocator.placement.events import ClusterEvents
from apportion.allocator.placement.search.eligible import EligibleNodes
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.view import View

_MOST_EVENTS = 200
"""With more kinds of pod come or gone, trying a pod is quicker than testing it against each."""


class QueueingHints:
    """Tests pods against some events and the room that is left now. A no is sure, and a yes is not."""

    def __init__(self, view: View, events: ClusterEvents) -> None:
        self._view, self._nodes, self._events = view, view.nodes, events
        self.roomier = bool(events.roomier)
        """False if the events can only help pods that depend on other pods or on storage."""
        self._rows = np.fromiter(events.roomier, np.intp, len(events.roomier))
        self._most: dict[tuple[EligibleNodes | None, str], int] = {}
        self._sweeping = events.specs_changed or len(events.arrived) + len(events.left) > _MOST_EVENTS
        self._position = view.nodes.position

    def joined(self, later: "QueueingHints") -> "QueueingHints":
        """The later events, with the roomier nodes of both."""
        roomier = self._events.roomier | later._events.roomier
        return QueueingHints(self._view, replace(later._events, roomier=roomier))

    def has_room_for(self, requests: Mapping[str, int], among: EligibleNodes | None = None) -> bool:
        if self._position != self._nodes.position:
            self._most, self._position = {}, self._nodes.position
        for name, units in requests.items():
            if self._most_free(among, name) < units:
                return False
        return self._most_free(among, "") >= 0

    def has_total_room_for(self, amounts: Mapping[str, int]) -> bool:
        """Whether all nodes together have that much free."""
        return self._nodes.have_in_all(amounts)

    def could_help(self, pod: Shape) -> bool:
        events, search = self._events, self._view.search(pod)
        if pod.dependent and (
            self._sweeping or any(each.eased(pod, events) for each in search.stage.filters)
        ):
            return True
        return self.roomier and self.has_room_for(pod.requests, search.ranking.eligible)

    def _most_free(self, among: EligibleNodes | None, name: str) -> int:
        """On any roomier node that is eligible and can take one more pod, or -1 if there is none."""
        most = self._most.get((among, name))
        if most is None:
            rows = self._rows[self._nodes.loads(self._rows).pod_room > 0]
            if among is not None:
                among.refresh()
                rows = rows[among.places[rows] >= 0]
            most = self._most[among, name] = int(self._nodes.free(name)[rows].max(initial=-1))
        return most
