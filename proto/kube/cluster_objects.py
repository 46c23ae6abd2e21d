"""Namespaces, Services, disruption budgets and controllers' selectors."""

from typing import Annotated, Any

from msgspec import Meta

from apportion.proto.kube.checks import check_objects
from apportion.proto.kube.schema import LabelSelector, Loose, Object, convert, read_metadata
from apportion.proto.messages.pod_specs import (
    NAMESPACE_LABEL,
    ClusterObjects,
    DisruptionBudget,
    Namespace,
    Selector,
    Service,
)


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


class _Budget(Object, frozen=True):
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


def read_budget(plain: dict[str, Any]) -> DisruptionBudget:
    read = convert(plain, _Budget, "")
    spec = read.spec
    budget = DisruptionBudget(
        read.metadata.name,
        None if spec.selector is None else spec.selector.read(),
        read.metadata.namespace or "default",
        _count_or_percentage(spec.min_available),
        _count_or_percentage(spec.max_unavailable),
        read.status.disruptions_allowed,
    )
    check_objects(ClusterObjects(budgets=(budget,)))
    return budget


def _count_or_percentage(value: int | str | None) -> int | str | None:
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 10 else value


class _ControllerSpec(Loose, frozen=True):
    selector: dict[str, Any] = {}


def read_selector(controller: dict[str, Any]) -> Selector:
    """Of a ReplicaSet, a StatefulSet or the like, or the bare labels of a ReplicationController."""
    selector = convert(controller.get("spec"), _ControllerSpec, "spec").selector
    bare = selector.keys().isdisjoint(LabelSelector.__struct_encode_fields__)
    return convert({"matchLabels": selector} if bare else selector, LabelSelector, "spec.selector").read()
