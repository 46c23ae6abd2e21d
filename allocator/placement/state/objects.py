"""Namespaces, Services and disruption budgets."""

from collections.abc import Iterable

from msgspec.structs import replace

from apportion.allocator.placement.state.index import Index
from apportion.allocator.placement.terms import PodSet
from apportion.proto.messages.pod_specs import (
    NAMESPACE_LABEL,
    ClusterObjects,
    DisruptionBudget,
    Pod,
    Requirement,
    Selector,
    Service,
)
from apportion.proto.selectors import matches


class Objects:
    def __init__(self) -> None:
        self.namespaces: dict[str, dict[str, str]] = {}
        """Their labels."""
        self.services: dict[str, Service] = {}
        self.budgets: dict[str, DisruptionBudget] = {}
        self.version = 0
        """Goes up when a namespace or a Service changes."""
        self._service_index: Index[str] = Index()
        self._budget_index: Index[str] = Index()
        self._shared = False

    def overlay(self) -> "Objects":
        twin = Objects.__new__(Objects)
        vars(twin).update(vars(self), _shared=True)
        return twin

    def add(self, objects: ClusterObjects) -> None:
        self.remove((), [each.id for each in objects.services], [each.id for each in objects.budgets])
        for namespace in objects.namespaces:
            self.namespaces[namespace.name] = {**namespace.labels, NAMESPACE_LABEL: namespace.name}
        for service in {each.id: each for each in objects.services}.values():
            self.services[service.id] = service
            self._service_index.add(service.id, _service_anchors(service))
        for budget in {each.id: each for each in objects.budgets}.values():
            self.budgets[budget.id] = budget
            self._budget_index.add(budget.id, _budget_anchors(budget))
        self.version += bool(objects.namespaces)

    def remove(self, namespaces: Iterable[str], services: Iterable[str], budgets: Iterable[str]) -> None:
        """Unknown names are passed over."""
        self._own()
        for name in namespaces:
            self.namespaces.pop(name, None)
            self.version += 1
        for name in services:
            self.version += 1
            if service := self.services.pop(name, None):
                self._service_index.remove(name, _service_anchors(service))
        for name in budgets:
            if budget := self.budgets.pop(name, None):
                self._budget_index.remove(name, _budget_anchors(budget))

    def siblings(self, pod: Pod) -> Selector:
        """Picks the pods that share all of a pod's Services and its controller. Empty if it has none."""
        shared: dict[str, str] = {}
        for name in self._service_index.find(_labels(pod)) if self.services else ():
            if (selector := self.services[name].selector).items() <= pod.labels.items():
                shared |= selector
        if not shared:
            return pod.controller_selector
        return *(Requirement(key, "In", (shared[key],)) for key in sorted(shared)), *pod.controller_selector

    def budgets_over(self, pod: Pod) -> list[DisruptionBudget]:
        """As in kube-scheduler, a pod without labels has none."""
        if not (self.budgets and pod.labels):
            return []
        found = [
            self.budgets[name] for name in self._budget_index.find([(pod.namespace, None), *_labels(pod)])
        ]
        return [budget for budget in found if budget.selector and matches(budget.selector, pod.labels)]

    def count_eviction(self, pod: Pod) -> None:
        """Use up what Kubernetes said its budgets allow, until it says so again."""
        for budget in self.budgets_over(pod):
            if budget.allowed:
                self._own()
                self.budgets[budget.id] = replace(budget, allowed=budget.allowed - 1)

    def _own(self) -> None:
        if self._shared:
            self.namespaces, self.services = dict(self.namespaces), dict(self.services)
            self.budgets, self._shared = dict(self.budgets), False
            self._service_index, self._budget_index = self._service_index.copy(), self._budget_index.copy()


def _labels(pod: Pod) -> list[tuple[str, object]]:
    return [(pod.namespace, label) for label in pod.labels.items()]


def _service_anchors(service: Service) -> list[tuple[str, object]]:
    return [(service.namespace, label) for label in list(service.selector.items())[:1]]


def _budget_anchors(budget: DisruptionBudget) -> list[tuple[str, object]]:
    return [(budget.namespace, anchor) for anchor in PodSet(budget.selector, ()).anchors()]
