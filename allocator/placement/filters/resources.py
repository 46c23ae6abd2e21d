"""Room for one more pod, and for all that it asks for."""

from collections.abc import Hashable

from apportion.allocator.placement.plugins import Checks, Filter
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Rows


class Room(Filter):
    name = "resources"
    elementwise = by_amounts = True

    def key(self, pod: Shape) -> Hashable:
        return tuple(pod.requests.items())

    def check(self, pod: Shape, rows: Rows) -> Checks:
        load = self.nodes.loads(rows)
        yield "too many pods", load.pod_room > 0
        for name, units in pod.requests.items():
            yield "insufficient " + name, load.free_of(name) >= units
        if pod.gpus:
            yield "free gpus are split across devices", load.gpu_room >= pod.gpus


class GpuParts(Filter):
    name = "resources"

    def key(self, pod: Shape) -> Hashable | None:
        return (pod.gpus, pod.spec.gpu_parts) if pod.gpus and pod.spec.gpu_parts > 1 else None

    def check(self, pod: Shape, rows: Rows) -> Checks:
        nodes, clear = self.nodes, self.nodes.loads(rows).gpu_room >= pod.gpus
        found = [len(nodes[row].choose_devices(pod)) for row in rows[clear].tolist()]
        clear[clear] = [devices >= pod.spec.gpu_parts for devices in found]
        yield "too few gpus have room for a part", clear
