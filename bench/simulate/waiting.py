"""The pods that found no node, and which of them are worth another try when others end."""

from collections import deque
from collections.abc import Collection, Iterator

import numpy as np

from apportion.allocator.placement.state.columns import Mask
from apportion.bench.simulate.cluster import MODEL_LABEL, Cluster, Placed
from apportion.bench.simulate.trace import Request, TracePod

_NOBODY = np.iinfo(np.int64).max
_LINE = np.dtype([(name, np.int64) for name in ("turn", "choice", "cpus", "mem", "gpus")])


class Waiting:
    """Pods with the same request stand in one line. Lines are rows of a table, to be sifted all at once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._rows: dict[Request, int] = {}
        self._lines: list[deque[tuple[int, TracePod]]] = []
        self._table = np.zeros(0, _LINE)
        """`turn` is that of the line's first pod, and `choice` stands for the GPU models that it accepts."""
        self._choices: dict[tuple[str, ...], int] = {}
        self._vacant: list[int] = []

    def add(self, turn: int, pod: TracePod) -> None:
        request = pod.request
        if request not in self._rows:
            if not self._vacant:
                self._grow()
            self._rows[request] = row = self._vacant.pop()
            choice = self._choices.setdefault(request.models, len(self._choices))
            units = self._cluster.shape(request).requests
            self._table[row] = turn, choice, units.get("cpus", 0), units.get("mem", 0), units.get("gpus", 0)
        self._lines[self._rows[request]].append((turn, pod))

    def retry(self, freed: Collection[str], now: float) -> Iterator[Placed]:
        """Place all that fit now that these nodes have more room, the longest waiting first."""
        if not (self._rows and freed):
            return
        nodes, turns = self._cluster.placer.state.nodes, self._table["turn"]
        hosts = [nodes.by_name[name] for name in freed]
        models = {host.spec.labels.get(MODEL_LABEL) for host in hosts}
        accepts = np.array([not choice or not models.isdisjoint(choice) for choice in self._choices])
        node_rows = np.array([host.row for host in hosts])

        def small_enough() -> Mask:
            fits: Mask = self._table["cpus"] <= nodes.free("cpus")[node_rows].max()
            fits &= self._table["mem"] <= nodes.free("mem")[node_rows].max()
            fits &= self._table["gpus"] <= nodes.gpu_room[node_rows].max()
            return fits

        hopeful = np.where(accepts[self._table["choice"]] & small_enough(), turns, _NOBODY)
        while hopeful[row := int(hopeful.argmin())] != _NOBODY:
            if placed := self._cluster.place(self._lines[row][0][1], now):
                hopeful[row] = turns[row] = self._move_up(row)
                hopeful[~small_enough()] = _NOBODY
                yield placed
            else:
                hopeful[row] = _NOBODY

    def _move_up(self, row: int) -> int:
        """Take a line's first pod away, and return the turn of the next."""
        line = self._lines[row]
        _, pod = line.popleft()
        if not line:
            self._vacant.append(self._rows.pop(pod.request))
        return line[0][0] if line else _NOBODY

    def _grow(self) -> None:
        more = np.zeros(len(self._lines) // 2 + 16, _LINE)
        more["turn"] = _NOBODY
        self._table = np.concatenate((self._table, more))
        self._vacant += range(len(self._lines), len(self._table))
        self._lines += [deque() for _ in more]
