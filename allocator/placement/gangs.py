"""Finding nodes for pods that go together or not at all."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.nodes import Nodes

_SHAPES_COUNTED = 8


def may_fit(nodes: Nodes, shapes: Sequence[Shape]) -> bool:
    """A quick count of room, so that a large gang that is waiting is not half placed at every change."""
    for shape, members in Counter(shapes).most_common(_SHAPES_COUNTED) if len(shapes) > 1 else ():
        pool = shape.search.ranking.pool
        pool.refresh()
        room = np.clip(nodes.pod_room[pool.span], 0, members)
        for name, units in shape.requests.items():
            np.minimum(room, nodes.free(name)[pool.span] // units, out=room)
        if room.sum() < members:
            return False
    return True


def bind_all(shapes: Sequence[Shape], bind: Callable[[int], bool]) -> bool:
    """The largest go first. One that depends on other pods is tried again after the rest."""
    waiting = sorted(range(len(shapes)), key=lambda i: (-shapes[i].gpus, -shapes[i].cpus, -shapes[i].mem))
    while waiting:
        left = []
        for index in waiting:
            if not bind(index):
                if not shapes[index].search.obstacles:
                    return False
                left.append(index)
        if len(left) == len(waiting):
            return False
        waiting = left
    return True
