"""How much of each node's free GPU the mix of pods could use, now and with one more pod there.

For one request, on a node that has room for `copies` of it:

    usable = 1/3 * (reach if copies else 0) + 2/3 * copies * gpus

`reach` is all that is free on the devices large enough for it: the measure of Weng et al., "Beware of
Fragmentation". The second term also sees that a node will run out of CPU or memory before it runs out of GPU.
A node's figure is the mean over the mix. It is summed in whole numbers, so every machine gets the same.
"""

from copy import copy
from typing import Any

import numpy as np

from apportion.allocator.placement.filters.selection import selections
from apportion.allocator.placement.scores.defrag.mix import Mix
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Floats, RowArray, Rows
from apportion.allocator.placement.state.nodes import Nodes
from apportion.proto.messages.pod_specs import Pod
from apportion.proto.resources.amounts import DEVICE, to_units

_MIB = to_units("mem", 1)
_REAL = np.float32  # Twice as fast as float64, and exact for thousandths and MiB up to 16 million.
# A request for none is taken to be for so little that there is always room for it.
_NEXT_TO_NONE, _SLACK = 1e-12, 1e-6


class UsableGpu:
    """Holds for one mix and one version of the nodes, and follows their load."""

    def __init__(self, nodes: Nodes, mix: Mix) -> None:
        self._nodes, self.mix = nodes, mix
        self.version = nodes.version
        self._position = -1
        requests = np.maximum(mix.requests / (1, 1, _MIB), _NEXT_TO_NONE)
        self._gpus, self._cpus, self._mib = requests.T.astype(_REAL, order="C")
        self._devices = np.ceil(self._gpus / DEVICE)
        self._weights = _weights(nodes, mix)
        self._per_gpu = 3 * DEVICE * sum(int(pods.sum()) for pods in mix.pods.values())
        free, part = np.arange(DEVICE + 1, dtype=_REAL)[:, None], np.minimum(self._gpus, DEVICE)
        self._device_room = np.stack((free // part, free * (free >= part)))
        """How many parts a device has room for, and its reach: by free thousandths, then by request."""
        self._room = np.zeros((2, *self._weights.shape), _REAL)
        """The same by row, summed over the node's devices."""
        self._now = np.zeros(len(nodes.by_row))
        self.levels = np.zeros((len(nodes.by_row), 1), np.intp)
        """By row: the distinct amounts that its devices have free, then zeros."""
        self.states = np.zeros(len(nodes.by_row), np.int64)
        """By row: a number that nodes share if they are alike to every request."""

    def for_overlay(self, nodes: Nodes) -> "UsableGpu":
        twin = copy(self)
        twin._nodes, twin._room, twin._now = nodes, self._room.copy(), self._now.copy()
        twin.levels, twin.states = self.levels.copy(), self.states.copy()
        return twin

    def refresh(self) -> None:
        nodes = self._nodes
        if self._position == nodes.position:
            return
        changed = nodes.changed_since(self._position)
        rows = np.flatnonzero(nodes.present).tolist() if changed is None else list(set(changed))
        self._position = nodes.position
        self._read(rows)
        at = _index(rows)
        self._now[at] = self._usable(at, 0, 0, self._room.take(at, 1))

    def lost(self, pod: Shape, rows: RowArray, levels: RowArray | None = None) -> Floats:
        """In GPUs, with the pod on each row. For part of a GPU, `levels` has what its device has free."""
        room, device = self._room.take(rows, 1), self._device_room
        if levels is not None:
            room -= device.take(levels, 1)
            room += device.take(levels - pod.gpus, 1)
        elif pod.gpus:
            room -= device[:, DEVICE, None] * (pod.gpus // DEVICE)
        after = self._usable(rows, pod.requests.get("cpus", 0), pod.requests.get("mem", 0), room)
        lost: Floats = (self._now[rows] - after) / self._per_gpu
        return lost

    def _usable(self, rows: Rows, cpus: int, mem: int, room: Any) -> Any:
        """Works in place on `room`, as this is where the time goes."""
        free, (copies, reach) = self._nodes.free, room
        copies /= self._devices
        cpus_left, mib_left = free("cpus")[rows, None] - cpus, (free("mem")[rows, None] - mem) / _MIB
        np.minimum(copies, (cpus_left + _SLACK).astype(_REAL) / self._cpus, out=copies)
        np.minimum(copies, (mib_left + _SLACK).astype(_REAL) / self._mib, out=copies)
        np.floor(copies, out=copies)
        reach *= copies > 0
        copies *= 2 * self._gpus
        reach += copies
        return np.vecdot(reach, self._weights.take(rows, 0))

    def _read(self, rows: list[int]) -> None:
        by_devices: dict[tuple[int, ...], list[int]] = {}
        for row in rows:
            node = self._nodes[row]
            devices = tuple(sorted(filter(None, node.devices()))) if node.free.get("gpus") else ()
            by_devices.setdefault(devices, []).append(row)
            alike = devices and (
                self._weights[row].tobytes(),
                node.free.get("cpus"),
                node.free.get("mem"),
                devices,
            )
            self.states[row] = hash(alike)
        for devices, alike_rows in by_devices.items():
            at = _index(alike_rows)
            room = self._device_room.take(devices, 1).sum(1) if devices else (0, 0)
            self._room[0, at], self._room[1, at] = room
            levels = list(dict.fromkeys(devices))
            if (spare := self.levels.shape[1] - len(levels)) < 0:
                self.levels = np.pad(self.levels, ((0, 0), (0, -spare)))
            self.levels[at] = levels + [0] * spare


def _index(rows: list[int]) -> Rows:
    """Mostly one node has changed, and numpy is several times faster with a plain number."""
    return rows[0] if len(rows) == 1 else np.array(rows, np.intp)


def _weights(nodes: Nodes, mix: Mix) -> Floats:
    """By row, then by request: how many of the pods may use that node."""
    weights = np.zeros((len(nodes.by_row), len(mix.requests)))
    for (selector, affinity), pods in mix.pods.items():
        masks = selections(nodes, Pod("", node_selector=dict(selector), node_affinity=affinity))
        weights[np.logical_and.reduce([nodes.present, *(mask for _, mask in masks)])] += pods
    return weights
