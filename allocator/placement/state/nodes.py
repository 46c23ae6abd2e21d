"""Every node, as objects and as columns, with a log of which have changed."""

import heapq
from collections.abc import Mapping
from typing import Any

import numpy as np

from apportion.allocator.placement.state.columns import Floats, Ints, Mask, RowArray, Rows
from apportion.allocator.placement.state.labels import Labels
from apportion.allocator.placement.state.loads import LoadColumns, Loads
from apportion.allocator.placement.state.node import Node
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.resources import Resources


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
        self._columns = LoadColumns(self.by_row)
        self._set_flags(np.zeros((4, 0), np.bool_))

    def __getitem__(self, row: int) -> Node:
        node = self.by_row[row]
        assert node is not None
        return node

    def named(self, name: str) -> Node:
        node = self.by_row[self.rows[name]]
        assert node is not None
        return node

    def at(self, rows: RowArray) -> list[Node]:
        by_row: list[Any] = self.by_row
        return [by_row[row] for row in rows.tolist()]

    def loads(self, rows: Rows) -> Any:
        """The `Node` of one row, or the `Loads` of several."""
        return self.by_row[rows] if type(rows) is int else Loads(self._columns, rows)

    def free(self, name: str) -> Ints:
        """Exact units: thousandths, but for `mem` and `disk` 1/125 byte."""
        return self._columns.free(name)

    def have_in_all(self, amounts: Mapping[str, int]) -> bool:
        return False not in [self._columns.total_free(name) >= units for name, units in amounts.items()]

    @property
    def cpu_load(self) -> Floats:
        """The share that is in use, or that scores assume to be."""
        return self._columns.named("cpu_load")

    @property
    def mem_load(self) -> Floats:
        return self._columns.named("mem_load")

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
        twin.rows, twin.labels, twin._vacant, twin._below = self.rows, self.labels, self._vacant, self
        twin.by_row, twin.with_ports = self.by_row.copy(), self.with_ports.copy()
        twin.version, twin.position, twin._log = self.version, self.position, []
        twin.with_images, twin.with_soft_taints = self.with_images, self.with_soft_taints
        twin.with_volume_limits, twin._layer, twin._emptied = self.with_volume_limits, object(), None
        twin._columns = self._columns.copy(twin.by_row)
        twin._set_flags(self._flags)
        return twin

    def emptied(self) -> "Nodes":
        """The same nodes with nothing on them. They are made when first asked for, and then kept in step."""
        if self._below is not None:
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
        node.measure()
        row = node.row
        self._columns.stale.add(row)
        if node.ports or node.taken_ports.blocks:
            self.with_ports.add(row)
        elif self.with_ports:
            self.with_ports.discard(row)
        if len(self._log) > 2 * len(self.by_row):
            del self._log[: len(self.by_row)]  # Whoever is that far behind does better to start afresh.
        self._log.append(row)
        self.position += 1

    def set_free(self, row: int, free: Resources) -> bool:
        """Returns whether the node has gained any room."""
        node, plain = self[row], free.plain
        taken_ports = node.ports_taken_from(free)
        same_ports = taken_ports is node.taken_ports or taken_ports == node.taken_ports
        if same_ports and plain == node.free:
            return False
        now, roomier = {}, not (same_ports or taken_ports >= node.taken_ports)
        for name, most in node.capacity.items():
            now[name] = units = min(plain.get(name, 0), most)
            roomier = roomier or units > node.free[name]
        if not same_ports or now != node.free:
            node = self.edit(row)
            node.free, node.taken_ports = now, taken_ports
            self.refresh(node)
        return roomier

    def add_free(self, row: int, amounts: Mapping[str, int]) -> None:
        node = self.edit(row)
        node.free = node.free_with(amounts)
        self.refresh(node)

    def put(self, spec: AgentSpec, active: bool) -> Node:
        """Add a node or change it."""
        self._own_specs()
        if self._emptied is not None:
            self._emptied.put(spec, active)
        node = self.edit(self.rows[spec.id]) if spec.id in self.rows else self._add(spec)
        self._count(node.spec, -1)
        self._count(spec, 1)
        node.describe(spec)
        self._columns.put(node)
        self._flags[:, node.row] = True, active, spec.cordoned, spec.external
        self.labels.update(node.row)
        self.version += 1
        self.refresh(node)
        return node

    def remove(self, name: str) -> None:
        self._own_specs()
        if self._emptied is not None:
            self._emptied.remove(name)
        row = self.rows.pop(name)
        self._count(self[row].spec, -1)
        self._columns.clear(self[row])
        self._flags[:, row] = False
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
        if self._below is not None:
            self.rows, self._vacant = self.rows.copy(), self._vacant.copy()
            self.labels, self._below = Labels(self.by_row), None
            self._set_flags(self._flags.copy())

    def _add(self, spec: AgentSpec) -> Node:
        if not self._vacant:
            more = len(self.by_row) // 8 + 16
            self._vacant = list(range(len(self.by_row), len(self.by_row) + more))
            self.by_row += [None] * more
            self._columns.grow(more)
            self._set_flags(np.pad(self._flags, ((0, 0), (0, more))))
        row = self.rows[spec.id] = heapq.heappop(self._vacant)
        node = self.by_row[row] = Node(row, spec, self._layer)
        self._count(spec, 1)
        return node

    def _set_flags(self, flags: Mask) -> None:
        self._flags = flags
        self.present, self.active, self.cordoned, self.external = flags[0], flags[1], flags[2], flags[3]
