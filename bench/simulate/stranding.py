"""Stranded GPU: what is free on a node, but out of reach of a pod that the node could run if it were empty.

It is the mean over the trace's pods with GPUs, and owes nothing to any policy's own measure.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from apportion.allocator.placement.state.columns import Floats
from apportion.bench.simulate.trace import Job, Node

_MOST_REQUESTS = 1000


class Stranding:
    def __init__(self, jobs: Sequence[Job]) -> None:
        requests = [job.request for job in jobs if job.request.devices]
        if len(counted := Counter(requests)) > _MOST_REQUESTS:
            counted = Counter(requests[:: len(requests) // _MOST_REQUESTS + 1])
        self._models = [request.models for request in counted]
        self._counts = np.array(list(counted.values()), np.float64)
        table = np.array([request[:4] for request in counted], np.int64).reshape(-1, 4)
        self._cpu_milli, self._memory_bytes, self._devices, self._gpu_milli = table.T.copy()
        self._pods_for = lru_cache(4096)(self._count_pods_for)
        self._stranded = lru_cache(16_384)(self._count_stranded)

    def gpu_milli(self, node: Node, cpu_milli: int, memory_bytes: int, devices: list[int]) -> int:
        """On a node that has these amounts free."""
        size = node.cpu_milli, node.memory_bytes, node.gpus, node.model
        return self._stranded(size, cpu_milli, memory_bytes, *sorted(devices)) if any(devices) else 0

    def _count_stranded(
        self, size: tuple[int, int, int, str], cpu_milli: int, memory_bytes: int, *devices: int
    ) -> int:
        pods, total = self._pods_for(*size)
        if not total:
            return 0
        column = np.array(devices)[:, None]
        roomy = column >= self._gpu_milli
        fits = (
            (roomy.sum(0) >= self._devices)
            & (self._cpu_milli <= cpu_milli)
            & (self._memory_bytes <= memory_bytes)
        )
        return round(sum(devices) - float(np.vecdot((column * roomy).sum(0) * fits, pods)) / total)

    def _count_pods_for(
        self, cpu_milli: int, memory_bytes: int, gpus: int, model: str
    ) -> tuple[Floats, float]:
        """By request and in all, the pods that such a node could run."""
        accepted = np.array([not models or model in models for models in self._models], np.bool_)
        fits = (self._devices <= gpus) & (self._cpu_milli <= cpu_milli) & (self._memory_bytes <= memory_bytes)
        pods = self._counts * (accepted & fits)
        return pods, float(pods.sum())
