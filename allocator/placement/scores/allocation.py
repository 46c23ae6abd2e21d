"""Scores by how full of CPU and memory a node is. They work in place, which spares many columns."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from apportion.allocator.placement.plugins import Score
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Rows


class LeastAllocated(Score):
    """kube-scheduler's NodeResourcesFit: the mean of the whole percentages that would be left."""

    name = "least_allocated"
    elementwise = by_amounts = True

    def key(self, pod: Shape) -> Hashable:
        return pod.arriving

    def score(self, pod: Shape, rows: Rows) -> Any:
        load = self.nodes.loads(rows)
        cpus, mem = (
            load.cpu_left - 100.0 * pod.arriving[0],
            load.mem_left - 100.0 * pod.arriving[1],
        )
        cpus /= load.cpu_size
        mem /= load.mem_size
        left = _natural(cpus)
        left += _natural(mem)
        left *= load.mean_weight
        return _floor(left)


class Balanced(Score):
    """kube-scheduler's NodeResourcesBalancedAllocation. It counts true requests, and skips pods without."""

    name = "balanced"
    elementwise = by_amounts = True

    def key(self, pod: Shape) -> Hashable | None:
        wanted = pod.requests.get("cpus"), pod.requests.get("mem")
        return None if wanted == (None, None) else wanted

    def score(self, pod: Shape, rows: Rows) -> Any:
        load, wanted = self.nodes.loads(rows), pod.requests
        cpus = load.cpu_used + float(wanted.get("cpus", 0))
        mem = load.mem_used + float(wanted.get("mem", 0))
        cpus /= load.cpu_size
        mem /= load.mem_size
        # (1 - |cpus - mem| / 2) * 100. Where that is a whole number, the floats must round as they do in Go.
        cpus -= mem
        cpus *= load.both_sizes
        points = abs(cpus)
        points -= 2.0
        points *= -50.0
        return _floor(points)


class MostAllocated(Score):
    name = "most_allocated"
    elementwise = by_amounts = True

    def key(self, pod: Shape) -> Hashable:
        return pod.cpus, pod.mem

    def score(self, pod: Shape, rows: Rows) -> Any:
        load = self.nodes.loads(rows)
        cpus, mem = pod.cpus / load.cpu_size, pod.mem / load.mem_size
        cpus += load.cpu_load
        mem += load.mem_load
        cpus += mem
        cpus *= 50.0
        return cpus


class Emptiest(Score):
    """By the load before the pod comes."""

    name = "emptiest"
    elementwise = by_amounts = True

    def key(self, pod: Shape) -> Hashable:
        return ()

    def score(self, pod: Shape, rows: Rows) -> Any:
        load = self.nodes.loads(rows)
        points = load.cpu_load + load.mem_load
        points *= -50.0
        points += 100.0
        return points


def _floor(points: Any) -> Any:
    return points // 1.0 if type(points) is float else np.floor(points, points)


def _natural(points: Any) -> Any:
    """Rounded down, but not below zero."""
    if type(points) is float:
        return points // 1.0 if points > 0 else 0.0
    np.maximum(points, np.zeros(len(points)), out=points)  # Three times as fast as with a plain 0.
    return np.floor(points, points)
