"""A policy's plugins, sorted by what they read, and running them on rows."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from apportion.allocator.placement.plugins import Filter, Score
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Mask, Rows

Weighted = Sequence[tuple[Score, float]]


class Plugins(NamedTuple):
    """Those of one stage that apply to a pod."""

    filters: Sequence[Filter]
    scores: Weighted
    elementwise: bool
    by_amounts: bool


class Stage:
    """The plugins of a policy that read the same things."""

    def __init__(self, filters: Sequence[Filter], scores: Weighted) -> None:
        self.filters, self._scores = filters, scores
        self._plugins = [*filters, *(score for score, _ in scores)]
        self._subsets: dict[tuple[bool, ...], Plugins] = {}

    def keys(self, pod: Shape) -> tuple[Hashable, ...]:
        return tuple([plugin.key(pod) for plugin in self._plugins])

    def applying(self, keys: tuple[Hashable, ...]) -> Plugins:
        applies = tuple([key is not None for key in keys])
        if applies not in self._subsets:
            filters = list(compress(self.filters, applies))
            scores = list(compress(self._scores, applies[len(self.filters) :]))
            plugins = list(compress(self._plugins, applies))
            elementwise, by_amounts = all(p.elementwise for p in plugins), all(p.by_amounts for p in plugins)
            self._subsets[applies] = Plugins(filters, scores, elementwise, by_amounts)
        return self._subsets[applies]


def passing(filters: Sequence[Filter], pod: Shape, rows: Rows, count: int) -> Mask:
    passes = np.empty(count, np.bool_)
    passes.fill(True)
    for each in filters:
        for _, clear in each.check(pod, rows):
            passes &= clear
    return passes


def passes(filters: Sequence[Filter], pod: Shape, row: int) -> bool:
    """`passing` for one node, which with plain numbers is several times faster."""
    for each in filters:
        if not each.elementwise:
            if not passing([each], pod, np.array([row]), 1)[0]:
                return False
            continue
        for _, clear in each.check(pod, row):
            if not clear:
                return False
    return True


def add_scores(total: Any, scores: Weighted, pod: Shape, rows: Rows) -> Any:
    for score, weight in scores:
        points = score.score(pod, rows)
        total = total + (points if weight == 1 else np.asarray(points) * weight)
    return total
