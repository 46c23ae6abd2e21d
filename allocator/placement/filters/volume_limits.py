"""How many volumes a CSI driver can attach to a node."""

from collections.abc import Hashable

import numpy as np

from apportion.allocator.placement.events import ClusterEvents
from apportion.allocator.placement.plugins import Checks, Filter
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.attachments import Disk
from apportion.allocator.placement.state.columns import Floats, Rows


class VolumeLimits(Filter):
    name = "volume_limits"
    reads = "cluster"
    elementwise = True

    def key(self, pod: Shape) -> Hashable | None:
        return (self.nodes.with_volume_limits and pod.claims) or None

    def check(self, pod: Shape, rows: Rows) -> Checks:
        store, size = self.state.volumes, len(self.nodes.by_row)
        by_driver: dict[str, set[Disk]] = {}
        for disk in filter(None, map(store.disk, pod.claims)):
            by_driver.setdefault(disk[0], set()).add(disk)
        for driver, disks in by_driver.items():
            more = np.full(size, len(disks))
            for disk in disks:  # One that is attached already costs nothing.
                more[list(store.attachments.rows_with(disk))] -= 1
            within = store.attachments.attached(driver, size)[:size] + more <= self._limits(driver)
            yield f"too many volumes of {driver}", (within | (more == 0))[rows]

    def eased(self, pod: Shape, events: ClusterEvents) -> bool:
        return events.storage_changed and bool(pod.claims)

    def _limits(self, driver: str) -> Floats:
        codes = self.nodes.labels.codes_by(
            (VolumeLimits, driver), lambda node: node.spec.volume_limits.get(driver)
        )
        return codes.numbers(missing=np.inf)
