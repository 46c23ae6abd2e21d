"""Scores by how full of CPU and memory a node is."""

from collections.abc import Hashable
from typing import Any

from apportion.allocator.placement.pieces import Score
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Rows


class _ByLoad(Score):
    elementwise = True

    def key(self, pod: Shape) -> Hashable:
        return pod.cpus, pod.mem


class LeastAllocated(_ByLoad):
    name = "least_allocated"

    def score(self, pod: Shape, rows: Rows) -> Any:
        cpus, mem = self.nodes.loads_with(pod.cpus, pod.mem, rows)
        return _falling(cpus + mem)


class MostAllocated(_ByLoad):
    name = "most_allocated"

    def score(self, pod: Shape, rows: Rows) -> Any:
        cpus, mem = self.nodes.loads_with(pod.cpus, pod.mem, rows)
        return (cpus + mem) * 50.0


class Balanced(_ByLoad):
    name = "balanced"

    def score(self, pod: Shape, rows: Rows) -> Any:
        cpus, mem = self.nodes.loads_with(pod.cpus, pod.mem, rows)
        return _falling(abs(cpus - mem))


class Emptiest(Score):
    """Like `LeastAllocated`, but by the load before the pod comes."""

    name = "emptiest"
    elementwise = True

    def key(self, pod: Shape) -> Hashable:
        return ()

    def score(self, pod: Shape, rows: Rows) -> Any:
        return _falling(self.nodes.cpu_load[rows] + self.nodes.mem_load[rows])


def _falling(measure: Any) -> Any:
    """From 100 where the measure is 0, to 0 where it is 2. In place, which spares two columns."""
    measure *= -50.0
    measure += 100.0
    return measure
