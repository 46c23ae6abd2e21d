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

    def loads(self, pod: Shape, rows: Rows) -> tuple[Any, Any]:
        """The shares of CPU and of memory that would be in use with the pod there."""
        nodes = self.nodes
        return (
            nodes.cpu_load[rows] + nodes.cpu_per_unit[rows] * pod.cpus,
            nodes.mem_load[rows] + nodes.mem_per_unit[rows] * pod.mem,
        )


class LeastAllocated(_ByLoad):
    name = "least_allocated"

    def score(self, pod: Shape, rows: Rows) -> Any:
        cpus, mem = self.loads(pod, rows)
        return (cpus + mem) * -50.0 + 100.0


class MostAllocated(_ByLoad):
    name = "most_allocated"

    def score(self, pod: Shape, rows: Rows) -> Any:
        cpus, mem = self.loads(pod, rows)
        return (cpus + mem) * 50.0


class Balanced(_ByLoad):
    name = "balanced"

    def score(self, pod: Shape, rows: Rows) -> Any:
        cpus, mem = self.loads(pod, rows)
        return abs(cpus - mem) * -50.0 + 100.0


class Emptiest(Score):
    """Like `LeastAllocated`, but by the load before the pod comes."""

    name = "emptiest"
    elementwise = True

    def key(self, pod: Shape) -> Hashable:
        return ()

    def score(self, pod: Shape, rows: Rows) -> Any:
        return (self.nodes.cpu_load[rows] + self.nodes.mem_load[rows]) * -50.0 + 100.0
