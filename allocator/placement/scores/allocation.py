"""Scores by how full of CPU and memory a node is. They work in place, which spares many columns."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from apportion.allocator.placement.plugins import Score
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Rows


class LeastAllocated(Score):
    """kube-scheduler's NodeResourcesFit: the mean of the whole percentages that would be left."""

    name = "least_allocated"
    elementwise = True

    def key(self, pod: Shape) -> Hashable:
        return pod.arriving

    def score(self, pod: Shape, rows: Rows) -> Any:
        nodes = self.nodes
        cpus, mem = (
            nodes.cpu_left[rows] - 100.0 * pod.arriving[0],
            nodes.mem_left[rows] - 100.0 * pod.arriving[1],
        )
        cpus /= nodes.cpu_size[rows]
        mem /= nodes.mem_size[rows]
        left = _natural(cpus)
        left += _natural(mem)
        left /= nodes.sizes[rows]
        return _floor(left)


class Balanced(Score):
    """kube-scheduler's NodeResourcesBalancedAllocation. It counts true requests, and skips pods without."""

    name = "balanced"
    elementwise = True

    def key(self, pod: Shape) -> Hashable | None:
        wanted = pod.requests.get("cpus"), pod.requests.get("mem")
        return None if wanted == (None, None) else wanted

    def score(self, pod: Shape, rows: Rows) -> Any:
        nodes, wanted = self.nodes, pod.requests
        cpus = nodes.cpu_used[rows] + float(wanted.get("cpus", 0))
        mem = nodes.mem_used[rows] + float(wanted.get("mem", 0))
        cpus /= nodes.cpu_size[rows]
        mem /= nodes.mem_size[rows]
        # (1 - |cpus - mem| / 2) * 100. Where that is a whole number, the floats must round as they do in Go.
        cpus -= mem
        cpus *= nodes.both_sizes[rows]
        points = abs(cpus)
        points -= 2.0
        points *= -50.0
        return _floor(points)


class MostAllocated(Score):
    name = "most_allocated"
    elementwise = True

    def key(self, pod: Shape) -> Hashable:
        return pod.cpus, pod.mem

    def score(self, pod: Shape, rows: Rows) -> Any:
        nodes = self.nodes
        cpus, mem = pod.cpus / nodes.cpu_size[rows], pod.mem / nodes.mem_size[rows]
        cpus += nodes.cpu_load[rows]
        mem += nodes.mem_load[rows]
        cpus += mem
        cpus *= 50.0
        return cpus


class Emptiest(Score):
    """By the load before the pod comes."""

    name = "emptiest"
    elementwise = True

    def key(self, pod: Shape) -> Hashable:
        return ()

    def score(self, pod: Shape, rows: Rows) -> Any:
        points = self.nodes.cpu_load[rows] + self.nodes.mem_load[rows]
        points *= -50.0
        points += 100.0
        return points


def _floor(points: Any) -> Any:
    return np.floor(points, points) if type(points) is np.ndarray else float(math.floor(points))


def _natural(points: Any) -> Any:
    """Rounded down, but not below zero."""
    if type(points) is not np.ndarray:
        return float(math.floor(points)) if points > 0 else 0.0
    if len(points) and points[points.argmin()] < 0:  # That is rare, and looking is quicker than mending.
        points[points < 0] = 0
    return np.floor(points, points)
