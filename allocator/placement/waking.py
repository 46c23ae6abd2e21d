"""Which waiting pods are worth another try."""

import numpy as np

from apportion.allocator.placement.news import News
from apportion.allocator.placement.ranking import Pool
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.nodes import Nodes


class Prospects:
    """A quick test of pods against the news. It may raise false hopes, but dashes no true one."""

    def __init__(self, nodes: Nodes, news: News) -> None:
        self._nodes, self._news = nodes, news
        self.for_all = bool(news.roomier or news.nodes_changed)
        """False if the news can only help pods that depend on other pods or on storage."""
        self._rows = np.array([node.row for node in news.roomier], np.intp)
        self._most: dict[tuple[Pool, str], int] = {}

    def help(self, pod: Shape) -> bool:
        news, search = self._news, pod.search
        for obstacle in search.obstacles:
            if news.nodes_changed or obstacle.eased(pod, news):
                return True
        if not news.roomier:
            return False
        pool = search.ranking.pool
        for name, units in pod.requests.items():
            if self._most_free(pool, name) < units:
                return False
        return self._most_free(pool, "") >= 0

    def _most_free(self, pool: Pool, name: str) -> int:
        """On any of the roomier nodes that are in the pool, or -1 if none is."""
        most = self._most.get((pool, name))
        if most is None:
            pool.refresh()
            rows = self._rows[pool.places[self._rows] >= 0]
            most = self._most[pool, name] = int(self._nodes.free(name)[rows].max(initial=-1))
        return most
