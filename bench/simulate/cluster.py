"""A trace's nodes and requests, put to the placer that the daemon uses."""

from collections.abc import Sequence
from dataclasses import dataclass

from apportion.allocator.placement import Placer, Policy
from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.shapes import Shape
from apportion.bench.simulate.trace import TIME_DIGITS, Request, TraceNode, TracePod
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import NodeTerm, Pod, Requirement
from apportion.proto.resources import Kind, Resources
from apportion.proto.resources.amounts import DEVICE, to_units

MODEL_LABEL = "model"
_CPUS, _MEM, _GPUS = Kind("cpus"), Kind("mem"), Kind("gpus")


@dataclass(slots=True)
class Placed:
    pod: TracePod
    node: str
    gpus: tuple[int, ...]
    start: float

    @property
    def end(self) -> float | None:
        return None if self.pod.duration is None else round(self.start + self.pod.duration, TIME_DIGITS)


class Cluster:
    def __init__(self, nodes: Sequence[TraceNode], policy: Policy) -> None:
        self.placer = Placer(policy.name, [policy])
        for node in nodes:
            self.placer.add_node(agent_spec(node))
        self.placed: list[Placed] = []
        self._shapes: dict[Request, Shape] = {}
        self._bindings: dict[str, list[Binding]] = {}

    def shape(self, request: Request) -> Shape:
        if request not in self._shapes:
            self._shapes[request] = self.placer.shape(pod_spec("pod", request))
        return self._shapes[request]

    def announce(self, pod: TracePod) -> None:
        """Tell the policies that learn the mix."""
        self.placer.submitted(self.shape(pod.request))

    def place(self, pod: TracePod, now: float) -> Placed | None:
        request = pod.request
        if request.devices > 1 and request.gpu_milli < DEVICE:
            bindings = self._place_parts(request)
        else:
            binding = self.placer.place(self.shape(request))
            bindings = [binding] if binding else []
        if not bindings:
            return None
        self._bindings[pod.name] = bindings
        gpus = tuple(sorted(device for binding in bindings for device in binding.gpus))
        self.placed.append(placed := Placed(pod, bindings[0].node, gpus, now))
        return placed

    def release(self, pod: TracePod) -> None:
        for binding in self._bindings.pop(pod.name):
            self.placer.release(binding)

    def _place_parts(self, request: Request) -> list[Binding]:
        """A trace may ask for parts of several devices. A pod cannot, so each part is bound as one."""
        first, other = self.shape(request), self.shape(Request(0, 0, 1, request.gpu_milli))
        for node in first.search.ranked():
            roomy = sorted((free, device) for device, free in enumerate(node.devices()) if free >= other.gpus)
            if len(roomy) >= request.devices:
                parts = zip([first] + [other] * (request.devices - 1), roomy, strict=False)
                return [self.placer.bind(shape, node.name, (device,)) for shape, (_, device) in parts]
        return []


def agent_spec(node: TraceNode) -> AgentSpec:
    resources = _resources(node.cpu_milli, node.memory_mib, node.gpus * DEVICE)
    return AgentSpec(node.name, resources, labels={MODEL_LABEL: node.model} if node.model else {})


def pod_spec(name: str, request: Request) -> Pod:
    gpu_milli = request.total_gpu_milli if request.gpu_milli == DEVICE else request.gpu_milli
    terms = (NodeTerm((Requirement(MODEL_LABEL, "In", request.models),)),) if request.models else ()
    return Pod(name, _resources(request.cpu_milli, request.memory_mib, gpu_milli), node_affinity=terms)


def _resources(cpu_milli: int, memory_mib: int, gpu_milli: int) -> Resources:
    return Resources.of([(_CPUS, cpu_milli), (_MEM, to_units("mem", memory_mib)), (_GPUS, gpu_milli)])
