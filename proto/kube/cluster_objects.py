"""Namespaces, Services, disruption budgets and controllers' selectors."""

import re
from typing import Annotated, Any

from msgspec import Meta

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.schema import LabelSelector, Loose, Object, convert, read_metadata
from apportion.proto.messages.pod_specs import NAMESPACE_LABEL, DisruptionBudget, Namespace, Selector, Service

_COUNT_OR_PERCENTAGE = re.compile(r"[0-9]{1,9}|(?:100|[0-9]{1,2})%")


def read_namespace(plain: dict[str, Any]) -> Namespace:
    metadata = read_metadata(plain)
    return Namespace(metadata.name, metadata.labels | {NAMESPACE_LABEL: metadata.name})


class _ServiceSpec(Loose, frozen=True):
    selector: dict[str, str] = {}


class _Service(Object, frozen=True):
    spec: _ServiceSpec = _ServiceSpec()


def read_service(plain: dict[str, Any]) -> Service:
    read = convert(plain, _Service, "")
    return Service(read.metadata.name, read.spec.selector, read.metadata.namespace or "default")


class _BudgetSpec(Loose, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _BudgetStatus(Loose, frozen=True):
    disruptions_allowed: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    disrupted_pods: dict[str, Any] = {}


class _Budget(Object, frozen=True):
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


def read_budget(plain: dict[str, Any]) -> DisruptionBudget:
    read = convert(plain, _Budget, "")
    spec = read.spec
    if spec.min_available is not None and spec.max_unavailable is not None:
        raise Refusal("spec: give minAvailable or maxUnavailable, not both")
    return DisruptionBudget(
        read.metadata.name,
        None if spec.selector is None else spec.selector.read(),
        read.metadata.namespace or "default",
        _count_or_percentage(spec.min_available, "spec.minAvailable"),
        _count_or_percentage(spec.max_unavailable, "spec.maxUnavailable"),
        read.status.disruptions_allowed,
        tuple(read.status.disrupted_pods),
    )


def _count_or_percentage(value: int | str | None, field: str) -> int | str | None:
    if value is None:
        return None
    if not _COUNT_OR_PERCENTAGE.fullmatch(text := str(value)):
        raise Refusal(f"{field}: {quote(value)} is not a number of pods, or a percentage such as 50%")
    return text if text.endswith("%") else int(text)


class _ControllerSpec(Loose, frozen=True):
    selector: dict[str, Any] = {}


def read_selector(controller: dict[str, Any]) -> Selector:
    """Of a ReplicaSet, a StatefulSet or the like, or the bare labels of a ReplicationController."""
    selector = convert(controller.get("spec"), _ControllerSpec, "spec").selector
    bare = selector.keys().isdisjoint(LabelSelector.__struct_encode_fields__)
    return convert({"matchLabels": selector} if bare else selector, LabelSelector, "spec.selector").read()
