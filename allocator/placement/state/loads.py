"""The nodes' load as columns. Each is named after the attribute of `Node` that it holds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from apportion.allocator.placement.state.columns import Ints, Rows
from apportion.allocator.placement.state.node import Node

_COUNTS = ("pod_room", "gpu_room", "fingerprint")
_AMOUNTS = ("cpu_used", "mem_used", "cpu_left", "mem_left", "cpu_load", "mem_load")
_CHANGING = _COUNTS + _AMOUNTS
_SIZES = ("cpu_size", "mem_size", "mean_weight", "both_sizes")


class LoadColumns:
    """Nodes that have changed are copied in only when a column is read, as most searches read none."""

    def __init__(self, nodes: list[Node | None]) -> None:
        self._nodes = nodes
        self.stale: set[int] = set()
        self._named: dict[str, NDArray[Any]] = {name: np.zeros(0, np.int64) for name in _COUNTS}
        self._named |= {name: np.zeros(0) for name in _AMOUNTS + _SIZES}
        self._free: dict[str, Ints] = {}
        self._nothing: Ints = np.zeros(0, np.int64)
        self._totals: dict[str, float] = {}
        self._common: dict[str, float] | None = None
        """The sizes that are the same on all nodes."""

    def copy(self, nodes: list[Node | None]) -> "LoadColumns":
        self._catch_up()
        twin = LoadColumns.__new__(LoadColumns)
        twin._nodes, twin.stale, twin._nothing, twin._common = nodes, set(), self._nothing, self._shared()
        twin._totals = {}
        twin._named = {name: column.copy() for name, column in self._named.items()}
        twin._free = {name: column.copy() for name, column in self._free.items()}
        return twin

    def read(self, name: str, rows: Rows) -> Any:
        """An array, or one number if it is a size that all nodes have."""
        common = self._shared().get(name)
        return self.named(name)[rows] if common is None else common

    def named(self, name: str) -> NDArray[Any]:
        if self.stale:
            self._catch_up()
        return self._named[name]

    def free(self, name: str) -> Ints:
        if self.stale:
            self._catch_up()
        return self._free.get(name, self._nothing)

    def total_free(self, name: str) -> float:
        """Perhaps a trace too high. Integers could overflow."""
        free = self.free(name)
        if name not in self._totals:
            self._totals[name] = float(free.sum(dtype=np.float64)) * (1 + 1e-12)
        return self._totals[name]

    def grow(self, more: int) -> None:
        self._named = {name: np.pad(column, (0, more)) for name, column in self._named.items()}
        self._free = {name: np.pad(column, (0, more)) for name, column in self._free.items()}
        self._nothing = np.pad(self._nothing, (0, more))

    def put(self, node: Node) -> None:
        """Take in what changes only with its spec."""
        for name in node.capacity.keys() - self._free.keys():
            self._free[name] = self._nothing.copy()
        for name in _SIZES:
            self._named[name][node.row] = getattr(node, name)
        self._common = None

    def clear(self, node: Node) -> None:
        self.stale.discard(node.row)
        self._totals.clear()
        for column in (*self._named.values(), *[self._free[name] for name in node.free]):
            column[node.row] = 0

    def _shared(self) -> dict[str, float]:
        if self._common is None:
            present, self._common = self._named["mean_weight"] > 0, {}
            for name in _SIZES:
                sizes = self._named[name][present]
                if len(sizes) and sizes.min() == sizes.max():
                    self._common[name] = sizes.item(0)
        return self._common

    def _catch_up(self) -> None:
        for row in self.stale:
            self._totals.clear()
            node = self._nodes[row]
            assert node is not None
            for name in _CHANGING:
                self._named[name][row] = getattr(node, name)
            for name, units in node.free.items():
                self._free[name][row] = units if units > 0 else 0
        self.stale.clear()


class _Column:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, loads: "Loads", owner: type) -> Any:
        return loads.columns.read(self._name, loads.rows)


class Loads:
    """Several nodes that read like one `Node`, with arrays for its numbers. One formula then serves both."""

    pod_room, gpu_room, fingerprint = map(_Column, _COUNTS)
    cpu_used, mem_used, cpu_left, mem_left, cpu_load, mem_load = map(_Column, _AMOUNTS)
    cpu_size, mem_size, mean_weight, both_sizes = map(_Column, _SIZES)

    def __init__(self, columns: LoadColumns, rows: Rows) -> None:
        self.columns, self.rows = columns, rows

    def free_of(self, name: str) -> Any:
        return self.columns.free(name)[self.rows]
