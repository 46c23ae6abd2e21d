"""Which waiting pods are worth another try."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from apportion.allocator.placement.news import News
from apportion.allocator.placement.ranking import Pool
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.nodes import Nodes


class Prospects:
    """A quick test of pods against the news, and the room that is left of it. It errs only towards hope."""

    def __init__(self, nodes: Nodes, news: News) -> None:
        self._nodes, self._news = nodes, news
        self.roomier = bool(news.roomier)
        """False if the news can only help pods that depend on other pods or on storage."""
        self._rows = np.array([node.row for node in news.roomier], np.intp)
        self._most: dict[tuple[Pool | None, str], int] = {}
        self._position = nodes.position

    def joined(self, later: "Prospects") -> "Prospects":
        """The later news, with the roomier nodes of both."""
        still_here = {node: None for node in self._news.roomier if self._nodes.by_row[node.row] is node}
        return Prospects(self._nodes, replace(later._news, roomier=still_here | later._news.roomier))

    def has_room_for(self, requests: Mapping[str, int], pool: Pool | None = None) -> bool:
        if self._position != self._nodes.position:
            self._most, self._position = {}, self._nodes.position
        for name, units in requests.items():
            if self._most_free(pool, name) < units:
                return False
        return self._most_free(pool, "") >= 0

    def help(self, pod: Shape) -> bool:
        news, search = self._news, pod.search
        for obstacle in search.obstacles:
            if news.nodes_changed or obstacle.eased(pod, news):
                return True
        return self.roomier and self.has_room_for(pod.requests, search.ranking.pool)

    def _most_free(self, pool: Pool | None, name: str) -> int:
        """On any roomier node that is in the pool and can take one more pod, or -1 if there is none."""
        most = self._most.get((pool, name))
        if most is None:
            rows = self._rows[self._nodes.pod_room[self._rows] > 0]
            if pool is not None:
                pool.refresh()
                rows = rows[pool.places[rows] >= 0]
            most = self._most[pool, name] = int(self._nodes.free(name)[rows].max(initial=-1))
        return most
