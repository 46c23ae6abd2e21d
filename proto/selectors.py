"""Matching labels and taints, one object at a time."""

import re
from collections.abc import Iterable, Mapping

from apportion.proto.messages.agents import AgentSpec, Taint
from apportion.proto.messages.pod_specs import NodeTerm, Pod, Requirement, Selector, Toleration

_INTEGER = re.compile(r"[+-]?0*[0-9]{1,19}")


def holds(requirement: Requirement, value: str | None) -> bool:
    """`value` is the label's, or None if there is no such label."""
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    number, bound = _integer(value), _integer(requirement.values[0])
    if number is None or bound is None:
        return False
    return number > bound if requirement.operator == "Gt" else number < bound


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    for requirement in selector:
        if not holds(requirement, labels.get(requirement.key)):
            return False
    return True


def node_matches(pod: Pod, node: AgentSpec) -> bool:
    """Whether a node is among those that a pod picks by name, node selector and required node affinity."""
    if pod.node not in ("", node.id) or not pod.node_selector.items() <= node.labels.items():
        return False
    required = [term for term in pod.node_affinity if not term.weight]
    return not required or any(_in_term(term, node) for term in required)


def _in_term(term: NodeTerm, node: AgentSpec) -> bool:
    named = all(holds(each, node.id) for each in term.fields)
    return bool(term.labels or term.fields) and named and matches(term.labels, node.labels)


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    return [taint for taint in taints if not any(_tolerates(each, taint) for each in tolerations)]


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.key in ("", taint.key)
        and toleration.effect in ("", taint.effect)
        and toleration.value in (None, taint.value)
    )


def _integer(text: str | None) -> int | None:
    if text is None or len(text) > 63 or not _INTEGER.fullmatch(text):
        return None
    return int(text) if -(2**63) <= int(text) < 2**63 else None
