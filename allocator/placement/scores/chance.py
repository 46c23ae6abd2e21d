"""Any node that fits: the baseline against which other scores are judged."""

from random import Random

import numpy as np

from apportion.allocator.placement.plugins import Score
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.state.columns import Floats, Rows
from apportion.allocator.placement.state.node import Node


class Chance(Score):
    name = "chance"
    reads = "cluster"  # So that every search draws again.

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._random = Random(0)

    def score(self, pod: Shape, rows: Rows) -> Floats:
        draws = np.frombuffer(self._random.randbytes(4 * len(rows)), "<u4")
        return draws.astype(np.float64) * (100 / 2**32)

    def device(self, pod: Shape, node: Node) -> int | None:
        roomy = [device for device, free in enumerate(node.devices()) if free >= pod.gpus]
        return self._random.choice(roomy) if roomy else None
