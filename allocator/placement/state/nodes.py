"""Every node, as objects and as columns, with a log of which have changed."""

import heapq
from collections.abc import Callable
from typing import Any

import numpy as np

from apportion.allocator.placement.state.columns import Floats, Ints, Mask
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
        self.rows: dict[str, int] = {}
        """By name."""
        self.by_row: list[Node | None] = []
        self.labels = Labels(self.by_row)
        self.version = 0
        """Goes up when a node comes, goes, or changes in anything but its load."""
        self.position = 0
        """Where the log of changes ends now."""
        self.with_ports: set[int] = set()
        """The rows on which some port may be in use."""
        self.with_images = self.with_soft_taints = self.with_volume_limits = 0
        """How many have those, so that pods pay nothing where none has."""
        self._layer = object()
        self._below: Nodes | None = None
        """In an overlay, until a spec changes: those whose names and labels it shares."""
        self._emptied: Nodes | None = None
        self._vacant: list[int] = []
        self._log: list[int] = []

        self.present: Mask = np.zeros(0, np.bool_)
        self.active: Mask = np.zeros(0, np.bool_)
        self.cordoned: Mask = np.zeros(0, np.bool_)
        self.external: Mask = np.zeros(0, np.bool_)
        self.pod_room: Ints = np.zeros(0, np.int64)
        self.gpu_room: Ints = np.zeros(0, np.int64)
        """The largest request that fits: all wholly free GPUs, or else the largest free part of one."""
        self.cpu_size: Floats = np.zeros(0)
        self.mem_size: Floats = np.zeros(0)
        """The capacity, or infinity for a node that has none, so that a request adds nothing to its load."""
        self.sizes: Floats = np.zeros(0)
        """How many of those two it has, but at least one."""
        self.both_sizes: Floats = np.zeros(0)
        """1 if it has both, or else 0."""
        self.cpu_used: Floats = np.zeros(0)
        self.mem_used: Floats = np.zeros(0)
        """Units in use, up to the capacity."""
        self.cpu_left: Floats = np.zeros(0)
        self.mem_left: Floats = np.zeros(0)
        """100 times the units that are neither in use nor assumed to be. It may be negative."""
        self.cpu_load: Floats = np.zeros(0)
        self.mem_load: Floats = np.zeros(0)
        """The share that is in use or assumed to be."""
        self._nothing: Ints = np.zeros(0, np.int64)
        self._free: dict[str, Ints] = {}

    def __getitem__(self, row: int) -> Node:
        node = self.by_row[row]
        assert node is not None
        return node

    def named(self, name: str) -> Node:
        return self[self.rows[name]]

    def free(self, name: str) -> Ints:
        """Exact units: thousandths, but for `mem` and `disk` 1/125 byte."""
        return self._free.get(name, self._nothing)

    def changed_since(self, position: int) -> list[int] | None:
        """The rows that changed, perhaps with repeats, or None if any may have."""
        first = len(self._log) - (self.position - position)
        return self._log[first:] if first >= 0 else None

    def change_all(self) -> None:
        """Have every cached score worked out again."""
        self.position += 1
        self._log = []

    def overlay(self) -> "Nodes":
        """Nodes with columns of their own, which share each `Node` with these until they `edit` it."""
        twin = Nodes.__new__(Nodes)
        vars(twin).update(vars(self), _layer=object(), _below=self, _emptied=None, _log=[])
        twin.by_row, twin.with_ports, twin._free = self.by_row.copy(), set(self.with_ports), dict(self._free)
        twin._replace_columns(np.ndarray.copy)
        return twin

    def emptied(self) -> "Nodes":
        """The same nodes with nothing on them. They are made when first asked for, and then kept in step."""
        if self._below:
            return self._below.emptied()
        if self._emptied is None:
            empty = self._emptied = self.overlay()
            empty._own_specs()
            for node in filter(None, self.by_row):
                empty.by_row[node.row] = node.emptied(empty._layer)
                empty.refresh(empty[node.row])
        return self._emptied

    def edit(self, row: int) -> Node:
        """The node, to be changed and then passed to `refresh`."""
        node = self.by_row[row]
        assert node is not None
        if node.layer is not self._layer:
            node = self.by_row[row] = node.copy(self._layer)
        return node

    def refresh(self, node: Node) -> None:
        """Copy a node's load into the columns."""
        row, free, capacity, columns = node.row, node.free, node.capacity, self._free
        for name, units in free.items():
            columns[name][row] = units if units > 0 else 0
        cpus = _load(capacity.get("cpus", 0), free.get("cpus", 0), node.assumed_cpus)
        mem = _load(capacity.get("mem", 0), free.get("mem", 0), node.assumed_mem)
        self.cpu_used[row], self.cpu_left[row], self.cpu_load[row] = cpus
        self.mem_used[row], self.mem_left[row], self.mem_load[row] = mem
        most_pods = node.spec.max_pods
        self.pod_room[row] = _LARGEST if most_pods is None else most_pods - len(node.bindings)
        if "gpus" in capacity:
            devices = node.devices()
            self.gpu_room[row] = min(free["gpus"], devices.count(DEVICE) * DEVICE or max(devices, default=0))
        if node.ports or node.taken_ports.edges:
            self.with_ports.add(row)
        elif self.with_ports:
            self.with_ports.discard(row)
        if len(self._log) > 2 * len(self.by_row):
            del self._log[: len(self.by_row)]  # Whoever is that far behind does better to start afresh.
        self._log.append(row)
        self.position += 1

    def put(self, spec: AgentSpec, active: bool) -> Node:
        """Add a node or change it. What is in use on it stays in use."""
        self._own_specs()
        if self._emptied:
            self._emptied.put(spec, active)
        node = self.edit(self.rows[spec.id]) if spec.id in self.rows else self._add(spec)
        self._count(node.spec, -1)
        self._count(spec, 1)
        row, total = node.row, spec.resources
        capacity = {name: min(units, _LARGEST) for name, units in total.plain.items()}
        node.free = {
            name: node.free.get(name, 0) + capacity.get(name, 0) - node.capacity.get(name, 0)
            for name in node.capacity | capacity
        }
        node.capacity, node.spec = dict.fromkeys(node.free, 0) | capacity, spec
        node.offerable_ports = Ranges.of(total.ranges() if total.others else ())
        for name in capacity.keys() - self._free.keys():
            self._free[name] = self._nothing.copy()
        self.present[row], self.active[row] = True, active
        self.cordoned[row], self.external[row] = spec.cordoned, spec.external
        self.cpu_size[row], self.mem_size[row] = capacity.get("cpus", np.inf), capacity.get("mem", np.inf)
        self.both_sizes[row] = both = "cpus" in capacity and "mem" in capacity
        self.sizes[row] = 1 + both
        self.labels.update(row)
        self.version += 1
        self.refresh(node)
        return node

    def remove(self, name: str) -> None:
        self._own_specs()
        if self._emptied:
            self._emptied.remove(name)
        row = self.rows.pop(name)
        self._count(self[row].spec, -1)
        for column in (
            self.present,
            self.active,
            self.pod_room,
            self.gpu_room,
            *map(self.free, self[row].free),
        ):
            column[row] = 0
        self.by_row[row] = None
        self.with_ports.discard(row)
        heapq.heappush(self._vacant, row)
        self.labels.update(row)
        self.version += 1

    def _count(self, spec: AgentSpec, sign: int) -> None:
        self.with_images += sign * bool(spec.images)
        self.with_volume_limits += sign * bool(spec.volume_limits)
        if spec.taints:
            self.with_soft_taints += sign * any(taint.effect == "PreferNoSchedule" for taint in spec.taints)

    def _own_specs(self) -> None:
        if self._below:
            self.rows, self._vacant = self.rows.copy(), self._vacant.copy()
            self.labels, self._below = Labels(self.by_row), None

    def _add(self, spec: AgentSpec) -> Node:
        if not self._vacant:
            more = len(self.by_row) // 8 + 16
            self._vacant = list(range(len(self.by_row), len(self.by_row) + more))
            self.by_row += [None] * more
            self._replace_columns(lambda column: np.concatenate((column, np.zeros(more, column.dtype))))
        row = self.rows[spec.id] = heapq.heappop(self._vacant)
        node = self.by_row[row] = Node(row, spec, self._layer)
        self._count(spec, 1)
        return node

    def _replace_columns(self, make: Callable[[Any], Any]) -> None:
        holders: list[dict[str, Any]] = [vars(self), self._free]
        for holder in holders:
            for name, column in holder.items():
                if type(column) is np.ndarray:
                    holder[name] = make(column)


def _load(size: int, free: int, assumed: int) -> tuple[float, float, float]:
    """The entries of the columns `used`, `left` and `load`. A node that has none is taken to be full."""
    if not size:
        return 0.0, 0.0, 1.0
    return float(size - free if free > 0 else size), (free - assumed) * 100.0, (size - free + assumed) / size
