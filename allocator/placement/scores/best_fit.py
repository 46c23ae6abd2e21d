"""Best fit: the node with the least CPU and GPU to spare."""

from collections.abc import Hashable
from typing import Any

from apportion.allocator.placement.plugins import Score
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.state.columns import Rows


class LeastSpare(Score):
    """Free CPU and free GPU count equally, each as a share of the most that any node has."""

    name = "least_spare"
    elementwise = by_amounts = True

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._version = -1
        self._per_cpu = self._per_gpu = 0.0

    def key(self, pod: Shape) -> Hashable:
        return ()  # A pod takes as much from one node as from another, so it cannot change their order.

    def score(self, pod: Shape, rows: Rows) -> Any:
        nodes = self.nodes
        if self._version != nodes.version:
            self._version = nodes.version
            self._per_cpu, self._per_gpu = -50 / self._largest("cpus"), -50 / self._largest("gpus")
        load = nodes.loads(rows)
        return load.free_of("cpus") * self._per_cpu + load.free_of("gpus") * self._per_gpu + 100.0

    def _largest(self, name: str) -> int:
        return max([1, *(node.capacity.get(name, 0) for node in self.nodes.by_row if node)])
