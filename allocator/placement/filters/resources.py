"""Room for one more pod, and for all that it asks for."""

from collections.abc import Hashable

from apportion.allocator.placement.pieces import Filter, Verdicts
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Rows


class Room(Filter):
    name = "resources"
    elementwise = True

    def key(self, pod: Shape) -> Hashable:
        return tuple(pod.requests.items())

    def check(self, pod: Shape, rows: Rows) -> Verdicts:
        nodes = self.nodes
        yield "too many pods", nodes.pod_room[rows] > 0
        for name, units in pod.requests.items():
            yield "insufficient " + name, nodes.free(name)[rows] >= units
        if pod.gpus:
            yield "free gpus are split across devices", nodes.gpu_room[rows] >= pod.gpus
