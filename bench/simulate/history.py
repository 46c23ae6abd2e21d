"""How the cluster stood at each instant of a run, worked out from its placements."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from apportion.allocator.placement.state.columns import Floats
from apportion.bench.simulate.stranding import Stranding
from apportion.bench.simulate.trace import Job, Node, Placed, capacity
from apportion.proto.resources.amounts import DEVICE


class History(NamedTuple):
    """Each value holds from its time until the next. Those of resources are shares of the capacity."""

    time: Floats
    gpu: Floats
    cpu: Floats
    memory: Floats
    stranded_gpu: Floats
    unplaced_pods: Floats

    def mean(self, values: Floats) -> float:
        span = self.time[-1] - self.time[0]
        return float((values[:-1] * np.diff(self.time)).sum() / span if span else values[-1])


class _Books:
    def __init__(self, nodes: Sequence[Node], stranding: Stranding) -> None:
        self.gpu_milli = self.cpu_milli = self.memory_bytes = 0
        self._stranding = stranding
        self._nodes = {node.name: node for node in nodes}
        self._free = {node.name: (node.cpu_milli, node.memory_bytes, [DEVICE] * node.gpus) for node in nodes}
        self._stranded = dict.fromkeys(self._nodes, 0)
        self._all_stranded = 0
        self._changed: set[str] = set()

    def charge(self, placed: Placed, sign: int) -> None:
        request = placed.job.request
        self.gpu_milli += sign * request.total_gpu_milli
        self.cpu_milli += sign * request.cpu_milli
        self.memory_bytes += sign * request.memory_bytes
        cpu, memory, devices = self._free[placed.node]
        for device in placed.gpus:
            devices[device] -= sign * request.gpu_milli
        self._free[placed.node] = (
            cpu - sign * request.cpu_milli,
            memory - sign * request.memory_bytes,
            devices,
        )
        self._changed.add(placed.node)

    def stranded_gpu_milli(self) -> int:
        while self._changed:
            name = self._changed.pop()
            stranded = self._stranding.gpu_milli(self._nodes[name], *self._free[name])
            self._all_stranded += stranded - self._stranded[name]
            self._stranded[name] = stranded
        return self._all_stranded


def history_of(nodes: Sequence[Node], jobs: Sequence[Job], placed: Sequence[Placed]) -> History:
    events: list[tuple[float, Placed | None, int]] = [(job.arrival, None, job.replicas) for job in jobs]
    events += [(each.start, each, 1) for each in placed]
    events += [(each.end, each, -1) for each in placed if each.end is not None]
    events.sort(key=itemgetter(0))
    books, unplaced, rows = _Books(nodes, Stranding(jobs)), 0, []
    for time, instant in groupby(events, itemgetter(0)):
        for _, each, change in instant:
            if each is None:
                unplaced += change
            else:
                books.charge(each, change)
                unplaced -= change > 0
        rows.append(
            (time, books.gpu_milli, books.cpu_milli, books.memory_bytes, books.stranded_gpu_milli(), unplaced)
        )
    gpu, cpu, memory = (amount or 1 for amount in capacity(nodes).values())
    return History(*(np.array(rows, np.float64) / np.array((1, gpu, cpu, memory, gpu, 1), np.float64)).T)
