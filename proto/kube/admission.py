"""What the API server adds to a new pod: its priority, its runtime's overhead and default requests."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from apportion.proto.errors import quote
from apportion.proto.kube.constraints import KubeToleration
from apportion.proto.kube.containers import Container, Requirements
from apportion.proto.kube.pod_spec import PodSpec, PreemptionPolicy, Priority
from apportion.proto.kube.quantities import Quantity, parse_quantity, read_resources
from apportion.proto.kube.schema import Loose, Object, convert

_DEFAULT_TOLERATIONS = [
    KubeToleration(f"node.kubernetes.io/{state}", "Exists", effect="NoExecute")
    for state in ("not-ready", "unreachable")
]


class _PriorityClass(Object, frozen=True, kw_only=True):
    value: Priority
    global_default: bool = False
    preemption_policy: PreemptionPolicy = ""


_SYSTEM_CLASSES = {
    "system-cluster-critical": _PriorityClass(value=2_000_000_000),
    "system-node-critical": _PriorityClass(value=2_000_001_000),
}


class _Overhead(Loose, frozen=True):
    pod_fixed: dict[str, Quantity] = {}


class _Scheduling(Loose, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[KubeToleration, ...] = ()


class _RuntimeClass(Object, frozen=True):
    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


class _Range(Loose, frozen=True):
    type: str = ""
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}

    def fill(self, container: Container) -> Container:
        given, limits = container.resources, self.max | self.default
        # The container's own limits became its requests before any LimitRange was looked at.
        requests = self.min | limits | self.default_request | given.limits | given.requests
        return replace(container, resources=Requirements(requests, limits | given.limits, given.claims))

    def objections(self, container: Container) -> Iterator[str]:
        requests, limits = container.resources.requests, container.resources.limits
        for problem, low, high in (
            ("request is below the minimum", self.min, requests),
            ("limit is above the maximum", limits, self.max),
            ("request is above its limit", requests, limits),
        ):
            for name in sorted(low.keys() & high.keys()):
                if parse_quantity(low[name]) > parse_quantity(high[name]):
                    yield f"its {name} {problem} ({low[name]} > {high[name]})"


class _Ranges(Loose, frozen=True):
    limits: tuple[_Range, ...] = ()


class _LimitRange(Object, frozen=True):
    spec: _Ranges = _Ranges()


@dataclass
class Admission:
    """The PriorityClasses, RuntimeClasses and LimitRanges of a cluster."""

    _priorities: dict[str, _PriorityClass] = field(default_factory=_SYSTEM_CLASSES.copy)
    _runtimes: dict[str, _RuntimeClass] = field(default_factory=dict)
    _ranges: dict[str, dict[str, list[_Range]]] = field(default_factory=dict)
    """Those for containers, by namespace and name."""

    def add_priority_class(self, plain: dict[str, Any]) -> None:
        read = convert(plain, _PriorityClass, "")
        self._priorities[read.metadata.name] = read
        defaults = [each for name, each in self._priorities.items() if name and each.global_default]
        self._priorities[""] = min(defaults, key=lambda each: each.value, default=_PriorityClass(value=0))

    def add_runtime_class(self, plain: dict[str, Any]) -> None:
        read = convert(plain, _RuntimeClass, "")
        read_resources(read.overhead.pod_fixed, "overhead.podFixed")
        self._runtimes[read.metadata.name] = read

    def add_limit_range(self, plain: dict[str, Any]) -> None:
        read = convert(plain, _LimitRange, "")
        ranges = [each for each in read.spec.limits if each.type == "Container"]
        for each in ranges:
            for amounts in (each.min, each.max, each.default, each.default_request):
                read_resources(amounts, "spec.limits[]")
        _, namespace, name = read.metadata.key("LimitRange")
        self._ranges.setdefault(namespace, {})[name] = ranges

    def prioritise(self, spec: PodSpec) -> PodSpec:
        chosen = self._priorities.get(spec.priority_class_name)
        if chosen is None or spec.priority is not None:
            return spec
        return replace(
            spec, priority=chosen.value, preemption_policy=spec.preemption_policy or chosen.preemption_policy
        )

    def admit(self, spec: PodSpec, namespace: str) -> PodSpec:
        spec = self.prioritise(spec)
        spec = replace(spec, tolerations=(*spec.tolerations, *_missing_tolerations(spec)))
        for each in self._ranges_in(namespace):
            spec = replace(
                spec,
                containers=tuple(map(each.fill, spec.containers)),
                init_containers=tuple(map(each.fill, spec.init_containers)),
            )
        if runtime := self._runtimes.get(spec.runtime_class_name):
            spec = replace(
                spec,
                overhead=runtime.overhead.pod_fixed or spec.overhead,
                node_selector=runtime.scheduling.node_selector | spec.node_selector,
                tolerations=(*spec.tolerations, *runtime.scheduling.tolerations),
            )
        return spec

    def objection(self, admitted: PodSpec, namespace: str) -> str:
        """Why the API server would not create the pod."""
        for each in self._ranges_in(namespace):
            for container in (*admitted.init_containers, *admitted.containers):
                for problem in each.objections(container):
                    return f"is refused under its namespace's LimitRange: {problem}"
        runtime = self._runtimes.get(admitted.runtime_class_name)
        if runtime and not runtime.scheduling.node_selector.items() <= admitted.node_selector.items():
            return "is refused: its nodeSelector conflicts with that of its RuntimeClass"
        return ""

    def missing(self, spec: PodSpec, field: str) -> Iterator[str]:
        """Warnings about the classes that it names and that were not given."""
        if spec.priority is None and (name := spec.priority_class_name) and name not in self._priorities:
            yield f"{field}.priorityClassName is not honoured: no PriorityClass {quote(name)} was given"
        if not spec.overhead and (name := spec.runtime_class_name) and name not in self._runtimes:
            yield f"{field}.runtimeClassName is not honoured: no RuntimeClass {quote(name)} was given"

    def _ranges_in(self, namespace: str) -> list[_Range]:
        return [each for ranges in self._ranges.get(namespace, {}).values() for each in ranges]


def _missing_tolerations(spec: PodSpec) -> Iterator[KubeToleration]:
    for default in _DEFAULT_TOLERATIONS:
        if not any(
            each.key in ("", default.key) and each.effect in ("", "NoExecute") for each in spec.tolerations
        ):
            yield default
