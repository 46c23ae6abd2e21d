"""Which claims the pods on each node use, and how many CSI volumes that attaches there."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from apportion.allocator.placement.state.columns import Ints

Disk = tuple[str, str]
"""A CSI driver, and its name for a volume."""
_K = TypeVar("_K", str, Disk)


class Attachments:
    """The inner dictionaries are replaced and never changed, so that a copy may share them."""

    def __init__(self) -> None:
        self.users: dict[str, dict[int, int]] = {}
        """How many pods use a claim: by claim, then by row."""
        self._disks: dict[str, Disk] = {}
        """By claim."""
        self._mounts: dict[Disk, dict[int, int]] = {}
        """Like `users`, but several claims may stand for one disk."""
        self._attached: dict[str, Ints] = {}
        """How many disks a node has: by driver, then by row."""

    def copy(self) -> "Attachments":
        twin = Attachments()
        twin.users, twin._disks, twin._mounts = self.users.copy(), self._disks.copy(), self._mounts.copy()
        twin._attached = {driver: column.copy() for driver, column in self._attached.items()}
        return twin

    def use(self, claim_id: str, disk: Disk | None, row: int, pods: int) -> None:
        """`disk` is what the claim stands for now. A negative number of pods takes them away."""
        self.identify(claim_id, disk)
        _add(self.users, claim_id, row, pods)
        if disk:
            self._mount(disk, row, pods)
        if claim_id not in self.users:
            self._disks.pop(claim_id, None)

    def identify(self, claim_id: str, disk: Disk | None) -> None:
        """Say what a claim stands for, which changes as it binds or as its volume becomes known."""
        old = self._disks.pop(claim_id, None)
        if disk:
            self._disks[claim_id] = disk
        for row, pods in self.users.get(claim_id, {}).items() if disk != old else ():
            if old:
                self._mount(old, row, -pods)
            if disk:
                self._mount(disk, row, pods)

    def without_disk(self) -> list[str]:
        return [claim_id for claim_id in self.users if claim_id not in self._disks]

    def attached(self, driver: str, rows: int) -> Ints:
        """How many of a driver's disks each node has, in a column of at least that length."""
        column = self._attached.get(driver, np.zeros(0, np.int64))
        if len(column) < rows:
            column = self._attached[driver] = np.pad(column, (0, 2 * rows - len(column)))
        return column

    def rows_with(self, disk: Disk) -> Iterable[int]:
        return self._mounts.get(disk, ())

    def _mount(self, disk: Disk, row: int, pods: int) -> None:
        total = _add(self._mounts, disk, row, pods)
        self.attached(disk[0], row + 1)[row] += bool(total) - bool(total - pods)


def _add(counts: dict[_K, dict[int, int]], key: _K, row: int, more: int) -> int:
    """Returns the new count. Zeros are not kept."""
    rows = counts[key] = dict(counts.get(key, ()))
    total = rows[row] = rows.get(row, 0) + more
    if not total:
        del rows[row]
        if not rows:
            del counts[key]
    return total
