"""What a pod holds, worked out from its containers as kube-scheduler does."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from apportion.proto.kube.containers import Container, Requirements
from apportion.proto.kube.pod_spec import PodSpec, PodStatus
from apportion.proto.kube.quantities import Quantity, Thousandths, read_thousandths, to_resources
from apportion.proto.resources import Resources

_SCORED_WITHOUT_REQUEST = read_thousandths({"cpu": "100m", "memory": "200Mi"}, "")


class Requests(NamedTuple):
    held: Resources
    scored: Resources | None = None
    """Where a container asks for no CPU or no memory, and scores count a little all the same."""
    of_containers: Resources | None = None
    """What scores count while it is being placed, where it has pod-level requests."""


def read_requests(spec: PodSpec, status: PodStatus, field: str) -> Requests:
    containers = _containers(spec, status, field)
    total = _peak(containers)
    whole_pod = _of_whole_pod(spec.resources, total, f"{field}.resources")
    overhead = _read(spec.overhead, f"{field}.overhead")
    held = to_resources(_sum(total | whole_pod, overhead), f"{field}.containers")
    if (
        not whole_pod
        and {"cpus", "mem"} <= held.plain.keys()
        and all(_names_both(each) for _, each in containers)
    ):
        return Requests(held)
    padded = _peak([(lasts, _SCORED_WITHOUT_REQUEST | each) for lasts, each in containers])
    of_containers = _cpu_and_memory(_sum(padded, overhead), field)
    if not whole_pod:
        return Requests(held, of_containers)
    return Requests(held, _cpu_and_memory(_sum(padded | total | whole_pod, overhead), field), of_containers)


def with_pod_level_requests(spec: PodSpec, field: str) -> PodSpec:
    """As the API server fills them in from pod-level limits, which it does before any LimitRange applies."""
    if not spec.resources.limits:
        return spec
    total = _peak(_containers(spec, PodStatus(), field))
    requests = _of_whole_pod(spec.resources, total, f"{field}.resources")
    return replace(spec, resources=Requirements({name: f"{amount}m" for name, amount in requests.items()}))


def _containers(spec: PodSpec, status: PodStatus, field: str) -> list[tuple[bool, Thousandths]]:
    """In the order in which they start: whether each lasts, and what it holds."""
    found = [
        (each.keeps_running, _held_by(each, status, f"{field}.initContainers[{index}]"))
        for index, each in enumerate(spec.init_containers)
    ]
    for index, each in enumerate(spec.containers):
        found.append((True, _held_by(each, status, f"{field}.containers[{index}]")))
    return found


def _cpu_and_memory(amounts: Thousandths, field: str) -> Resources:
    return to_resources({name: amounts.get(name, 0) for name in _SCORED_WITHOUT_REQUEST}, field)


def _names_both(requests: Thousandths) -> bool:
    return "cpu" in requests and "memory" in requests


def _held_by(container: Container, status: PodStatus, field: str) -> Thousandths:
    """A limit stands in for a missing request. During a resize it holds the larger of old and new."""
    given = container.resources
    wanted = _read(given.limits, f"{field}.resources.limits") | _read(
        given.requests, f"{field}.resources.requests"
    )
    running = status.of(container)
    if running is None or running.resources is None:
        return wanted
    if running.resources.requests == running.allocated_resources == given.requests:
        return wanted
    actual = _larger(
        _read(running.resources.requests, "status"), _read(running.allocated_resources, "status")
    )
    return actual if status.resize_is_infeasible else _larger(wanted, actual)


def _peak(containers: list[tuple[bool, Thousandths]]) -> Thousandths:
    """The most that is needed at one time. Each starts beside those before it that last."""
    lasting: Thousandths = {}
    peak: Thousandths = {}
    for lasts, requests in containers:
        together = _sum(lasting, requests)
        if lasts:
            lasting = together
        else:
            peak = _larger(peak, together)
    return _larger(lasting, peak)


def _of_whole_pod(given: Requirements, total: Thousandths, field: str) -> Thousandths:
    """Pod-level requests. With pod-level limits, a missing one is the containers' total or else the limit."""
    requests = _read(given.requests, f"{field}.requests")
    if not given.limits:
        return requests
    of_containers = {name: total[name] for name in _SCORED_WITHOUT_REQUEST if name in total}
    return _read(given.limits, f"{field}.limits") | of_containers | requests


def _read(quantities: Mapping[str, Quantity], field: str) -> Thousandths:
    if not quantities:
        return {}
    amounts = read_thousandths(quantities, field)
    if not amounts.keys() <= _SCORED_WITHOUT_REQUEST.keys():
        to_resources(amounts, field)  # Refuses a bad name while its place is still known.
    return amounts


def _sum(first: Thousandths, second: Thousandths) -> Thousandths:
    if not (first and second):
        return first or second
    return first | {name: first.get(name, 0) + amount for name, amount in second.items()}


def _larger(first: Thousandths, second: Thousandths) -> Thousandths:
    if not (first and second):
        return first or second
    return first | {name: max(first.get(name, 0), amount) for name, amount in second.items()}
