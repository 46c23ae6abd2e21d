"""Every node, as objects and as columns, with a log of which have changed."""

import heapq
from typing import Any

import numpy as np

from apportion.allocator.placement.state.columns import Floats, Ints, Mask, Rows
from apportion.allocator.placement.state.labels import Labels
from apportion.allocator.placement.state.node import Node
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.resources import Ranges
from apportion.proto.resources.amounts import DEVICE

_LARGEST = 2**63 - 1
"""More than any pod may ask for, so cutting an amount down to it changes no answer."""


class Nodes:
    """A node keeps its row for as long as it is here. Columns are replaced as they grow: keep none."""

    def __init__(self) -> None:
        self.by_name: dict[str, Node] = {}
        self.by_row: list[Node | None] = []
        self.labels = Labels(self.by_row)
        self.version = 0
        """Goes up when a node comes, goes, or changes in anything but its load."""
        self.with_ports: set[Node] = set()
        """Those on which some port is in use."""
        self._vacant: list[int] = []
        self._log: list[int] = []
        self._log_start = 0
        self._last_loads: tuple[Rows, float, float, tuple[Any, Any]] | None = None

        self.present: Mask = np.zeros(0, np.bool_)
        self.active: Mask = np.zeros(0, np.bool_)
        self.cordoned: Mask = np.zeros(0, np.bool_)
        self.pod_room: Ints = np.zeros(0, np.int64)
        self.gpu_room: Ints = np.zeros(0, np.int64)
        """The largest request that fits: all wholly free GPUs, or else the largest free part of one."""
        # Scores judge by load, the share in use. One more unit adds `per_unit` to it.
        self.cpu_load: Floats = np.zeros(0)
        self.mem_load: Floats = np.zeros(0)
        self.cpu_per_unit: Floats = np.zeros(0)
        self.mem_per_unit: Floats = np.zeros(0)
        self._nothing: Ints = np.zeros(0, np.int64)
        self._free: dict[str, Ints] = {}

    def __getitem__(self, row: int) -> Node:
        node = self.by_row[row]
        assert node is not None
        return node

    def free(self, name: str) -> Ints:
        """Exact units: thousandths, but for `mem` and `disk` 1/125 byte."""
        return self._free.get(name, self._nothing)

    def loads_with(self, cpus: float, mem: float, rows: Rows) -> tuple[Any, Any]:
        """The loads of CPU and memory if these units were added. They are shared: change neither."""
        last = self._last_loads
        if last is None or last[0] is not rows or last[1] != cpus or last[2] != mem:
            cpu_load, mem_load = self.cpu_per_unit[rows] * cpus, self.mem_per_unit[rows] * mem
            cpu_load += self.cpu_load[rows]
            mem_load += self.mem_load[rows]
            last = self._last_loads = rows, cpus, mem, (cpu_load, mem_load)
        return last[3]

    @property
    def position(self) -> int:
        """Where the log of changes ends now."""
        return self._log_start + len(self._log)

    def changed_since(self, position: int) -> list[int] | None:
        """The rows that changed, perhaps with repeats, or None if any may have."""
        return self._log[position - self._log_start :] if position >= self._log_start else None

    def change_all(self) -> None:
        """Have every cached score worked out again."""
        self._log_start, self._log = self.position + 1, []

    def put(self, spec: AgentSpec, active: bool) -> Node:
        """Add a node or change it. What is in use on it stays in use."""
        node, total = self.by_name.get(spec.id) or self._add(spec), spec.resources
        row, capacity = node.row, {name: min(units, _LARGEST) for name, units in total.plain.items()}
        node.free = {
            name: node.free.get(name, 0) + capacity.get(name, 0) - node.capacity.get(name, 0)
            for name in node.capacity | capacity
        }
        node.capacity = dict.fromkeys(node.free, 0) | capacity
        node.spec, node.active = spec, active
        node.offerable_ports = Ranges.of(total.ranges() if total.others else ())
        for name in capacity.keys() - self._free.keys():
            self._free[name] = self._nothing.copy()
        self.present[row], self.active[row], self.cordoned[row] = True, active, spec.cordoned
        self.cpu_per_unit[row] = 1 / capacity["cpus"] if "cpus" in capacity else 0
        self.mem_per_unit[row] = 1 / capacity["mem"] if "mem" in capacity else 0
        self.labels.update(row)
        self.version += 1
        self.refresh(node)
        return node

    def remove(self, node: Node) -> None:
        row = node.row
        del self.by_name[node.name]
        self.by_row[row] = None
        self.with_ports.discard(node)
        for column in (self.present, self.active, self.gpu_room, *(self._free[name] for name in node.free)):
            column[row] = 0
        heapq.heappush(self._vacant, row)
        self.labels.update(row)
        self.version += 1

    def refresh(self, node: Node) -> None:
        """Copy a node's load into the columns."""
        row, free, capacity, columns = node.row, node.free, node.capacity, self._free
        for name, units in free.items():
            columns[name][row] = units if units > 0 else 0
        cpus, mem, most_pods = capacity.get("cpus"), capacity.get("mem"), node.spec.max_pods
        self.cpu_load[row] = (cpus - free["cpus"] + node.assumed_cpus) / cpus if cpus else 1
        self.mem_load[row] = (mem - free["mem"] + node.assumed_mem) / mem if mem else 1
        self.pod_room[row] = _LARGEST if most_pods is None else most_pods - node.pods
        if "gpus" in capacity:
            devices = node.devices()
            self.gpu_room[row] = min(free["gpus"], devices.count(DEVICE) * DEVICE or max(devices, default=0))
        if len(self._log) > 2 * len(self.by_row):
            # Whoever is that far behind does better to start afresh.
            self._log_start += len(self.by_row)
            del self._log[: len(self.by_row)]
        self._log.append(row)
        self._last_loads = None

    def note_ports(self, node: Node) -> None:
        if node.ports or node.taken_ports:
            self.with_ports.add(node)
        else:
            self.with_ports.discard(node)

    def _add(self, spec: AgentSpec) -> Node:
        if not self._vacant:
            self._grow(len(self.by_row) // 8 + 16)
        row = heapq.heappop(self._vacant)
        node = self.by_name[spec.id] = self.by_row[row] = Node(row, spec)
        return node

    def _grow(self, more: int) -> None:
        self._vacant = list(range(len(self.by_row), len(self.by_row) + more))
        self.by_row += [None] * more
        holders: list[dict[str, Any]] = [vars(self), self._free]
        for holder in holders:
            for name, column in holder.items():
                if isinstance(column, np.ndarray):
                    holder[name] = np.concatenate((column, np.zeros(more, column.dtype)))
