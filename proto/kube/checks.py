"""The checks on pods and storage that need no state, whichever way they were spelt."""

import math
import re
from collections.abc import Iterable

from msgspec.structs import replace

from apportion.proto import limits
from apportion.proto.codec import to_json
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.pod_specs import (
    Claim,
    ClusterObjects,
    DisruptionBudget,
    NodeTerm,
    Pod,
    Requirement,
    Selector,
    Storage,
)
from apportion.proto.names import check_id, check_length
from apportion.proto.resources import NOTHING

LARGEST_REQUEST = 2**62
"""In units or bytes. It leaves room in the 64-bit columns of the node search."""
MOST_CONSTRAINTS = 256
_MOST_GPU_PARTS = 1024
_PERCENTAGE = re.compile(r"(?:100|[0-9]{1,2})%")


def check_pod(pod: Pod) -> None:
    _check_name(pod.name, pod.namespace, "pod name")
    _check_requests(pod)
    if not -(2**31) <= pod.priority < 2**31:
        raise Refusal("priority must fit in 32 bits")
    if pod.replicas is not None and not 0 <= pod.replicas <= limits.PENDING_PODS:
        raise Refusal(f"replicas must be from 0 to the limit of {limits.PENDING_PODS}", "limit")
    for text, what in ((pod.gang, "gang"), (pod.node, "node"), (pod.policy, "policy")):
        if text:
            check_id(text, what)
    _check_times_and_gang(pod)
    constrained = pod.node_affinity or pod.affinity or pod.anti_affinity or pod.spread or pod.host_ports
    if constrained or pod.claims or pod.tolerations or pod.controller_selector:
        _check_constraints(pod)
    elif not (pod.labels or pod.node_selector or pod.command or pod.annotations or _has_more_text(pod)):
        return
    _check_size(replace(pod, resources=NOTHING))  # Those have limits of their own, and are slow to spell.


def _has_more_text(pod: Pod) -> bool:
    return bool(pod.argv or pod.env or pod.workdir or pod.images or pod.controller or pod.defect)


def _check_times_and_gang(pod: Pod) -> None:
    if pod.max_runtime is not None and not 0 < pod.max_runtime <= limits.SECONDS:
        raise Refusal(f"max_runtime must be above 0, and at most {limits.SECONDS} seconds")
    if not 0 <= pod.grace_period <= limits.SECONDS:
        raise Refusal(f"grace_period must be from 0 to {limits.SECONDS} seconds")
    if pod.start_time is not None and not math.isfinite(pod.start_time):
        raise Refusal("start_time is not a number")
    if pod.gang_min is None and not pod.gang_topology:
        return
    if not pod.gang:
        raise Refusal("gang_min and gang_topology need a gang")
    if pod.gang_min is not None and not 1 <= pod.gang_min < 2**31:
        raise Refusal("gang_min must be at least 1, and fit in 32 bits")
    check_length(pod.gang_topology, "gang_topology")


def check_objects(objects: ClusterObjects) -> None:
    for namespace in objects.namespaces:
        check_id(namespace.name, "namespace")
        _check_size(namespace)
    for service in objects.services:
        _check_name(service.name, service.namespace, "service name")
        _check_size(service)
    for budget in objects.budgets:
        _check_name(budget.name, budget.namespace, "budget name")
        _check_budget(budget, f"budget {quote(budget.id)}")
        _check_size(budget)


def _check_budget(budget: DisruptionBudget, where: str) -> None:
    _check_selector(budget.selector or (), where)
    if budget.min_available is not None and budget.max_unavailable is not None:
        raise Refusal(f"{where}: give the minimum available or the maximum unavailable, not both")
    for value in (budget.min_available, budget.max_unavailable, budget.allowed):
        if not (_PERCENTAGE.fullmatch(value) if isinstance(value, str) else 0 <= (value or 0) < 2**31):
            raise Refusal(f"{where}: {quote(value)} is not a number of pods, or a percentage such as 50%")


def check_storage(storage: Storage) -> None:
    for storage_class in storage.classes:
        check_id(storage_class.name, "storage class name")
        _check_node_terms(storage_class.topologies, f"storage class {quote(storage_class.name)}")
        _check_size(storage_class)
    for volume in storage.volumes:
        check_id(volume.name, "volume name")
        _check_bytes(volume.size, f"volume {quote(volume.name)}")
        _check_node_terms(volume.node_affinity, f"volume {quote(volume.name)}")
        _check_size(volume)
    for claim in storage.claims:
        _check_claim(claim)


def _check_claim(claim: Claim) -> None:
    _check_name(claim.name, claim.namespace, "claim name")
    _check_bytes(claim.size, f"claim {quote(claim.id)}")
    _check_selector(claim.selector, f"claim {quote(claim.id)}")
    _check_size(claim)


def _check_name(name: str, namespace: str, what: str) -> None:
    check_id(name, what)
    check_id(namespace, "namespace")
    if "/" in name or "/" in namespace:
        raise Refusal(f"{what} {quote(name)} or its namespace {quote(namespace)} contains a '/'")
    check_length(namespace + name, f"{what} with its namespace", limits.NAME_LENGTH - 16)


def _check_bytes(size: int, what: str) -> None:
    if not 0 <= size <= LARGEST_REQUEST:
        raise Refusal(f"the size of {what} is negative or too large")


def _check_size(part: object) -> None:
    try:
        size = len(to_json(part))
    except UnicodeError:
        raise Refusal("it holds text that is not valid Unicode") from None
    if size > limits.TEXT_LENGTH:
        raise Refusal(f"it is larger than the limit of {limits.TEXT_LENGTH} bytes", "limit")


def _check_requests(pod: Pod) -> None:
    requests = pod.resources.plain
    if pod.resources.others:
        raise Refusal("resources: a pod asks for unreserved scalars only; give ports as host ports")
    for scored in (pod.scored_resources, pod.container_resources):
        if scored and max(scored.plain.values(), default=0) > LARGEST_REQUEST:
            raise Refusal("the resources that are scored: an amount is too large", "limit")
    if requests and max(requests.values()) > LARGEST_REQUEST:
        raise Refusal("resources: an amount is too large", "limit")
    gpus = requests.get("gpus", 0)
    if pod.gpu_parts != 1:
        if not 1 <= pod.gpu_parts <= _MOST_GPU_PARTS or gpus % pod.gpu_parts or gpus > 1000 * pod.gpu_parts:
            raise Refusal(
                f"gpu_parts must be from 1 to {_MOST_GPU_PARTS}, and split gpus into equal parts of devices"
            )
    elif gpus > 1000 and gpus % 1000:
        raise Refusal(f"resources: a pod takes whole GPUs or a part of one, not {gpus / 1000}")


def _check_constraints(pod: Pod) -> None:
    terms = (*pod.affinity, *pod.anti_affinity)
    if len(terms) + len(pod.node_affinity) + len(pod.spread) + len(pod.claims) > MOST_CONSTRAINTS:
        raise Refusal(f"more terms, spreads and claims than the limit of {MOST_CONSTRAINTS}", "limit")
    _check_node_terms(pod.node_affinity, "node affinity")
    _check_selector(pod.controller_selector, "controller selector")
    for term in terms:
        check_id(term.topology_key, "topology key")
        _check_weight(term.weight, "pod affinity")
        _check_selector((*(term.selector or ()), *(term.namespace_selector or ())), "pod affinity")
    for spread in pod.spread:
        check_id(spread.topology_key, "topology key")
        _check_selector(spread.selector or (), "topology spread")
        if not (0 < spread.max_skew < 2**31 and 0 < spread.min_domains < 2**31):
            raise Refusal("topology spread: max_skew and min_domains must be at least 1, and fit in 32 bits")
    for port in pod.host_ports:
        if not 0 < port.port < 2**16:
            raise Refusal(f"host port {port.port} is not from 1 to 65535")
    for claim in pod.claims:
        _check_name(claim, pod.namespace, "claim name")


def _check_node_terms(terms: Iterable[NodeTerm], where: str) -> None:
    for term in terms:
        _check_weight(term.weight, where)
        _check_selector(term.labels + term.fields, where, numeric=True)
        if any(field.key != "metadata.name" for field in term.fields):
            raise Refusal(f"{where}: the only field that can be matched is metadata.name")


def _check_weight(weight: int, where: str) -> None:
    if not 0 <= weight <= 100:
        raise Refusal(f"{where}: a weight must be from 1 to 100, or 0 in a required term")


def _check_selector(selector: Selector, where: str, numeric: bool = False) -> None:
    for each in selector:
        check_requirement(each, f"{where}: ")
        if not numeric and each.operator in ("Gt", "Lt"):
            raise Refusal(f"{where}: the operator {each.operator} on {quote(each.key)} is for nodes only")


def check_requirement(requirement: Requirement, where: str = "") -> None:
    operator, count = requirement.operator, len(requirement.values)
    if operator in ("In", "NotIn"):
        problem = "" if count else "needs values"
    elif operator in ("Gt", "Lt"):
        problem = "" if count == 1 else "needs one value"
    else:
        problem = "takes no values" if count else ""
    if problem:
        raise Refusal(f"{where}the operator {operator} on {quote(requirement.key)} {problem}")
