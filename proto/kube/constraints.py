"""A pod spec's tolerations, affinities and spread constraints."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, field

from apportion.proto.kube.schema import LabelSelector, NodeSelector, NodeSelectorTerm, Strict
from apportion.proto.messages.pods import NodeTerm, PodTerm, Requirement, Selector, Spread, Toleration

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_Weight = Annotated[int, Meta(ge=1, le=100)]
_Positive = Annotated[int, Meta(ge=1, lt=2**31)]
_Key = Annotated[str, Meta(min_length=1)]


class KubeToleration(Strict, frozen=True):
    key: str = ""
    operator: Literal["", "Equal", "Exists"] = ""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None

    def __post_init__(self) -> None:
        if not self.key and self.operator != "Exists":
            raise ValueError("without a key, the operator must be Exists")

    def read(self) -> Toleration:
        return Toleration(self.key, None if self.operator == "Exists" else self.value, self.effect)


class _Preference(Strict, frozen=True):
    weight: _Weight
    preference: NodeSelectorTerm = NodeSelectorTerm()


class _NodeAffinity(Strict, frozen=True):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[_Preference, ...] = field(default=(), name=_PREFERRED)

    def read(self) -> tuple[NodeTerm, ...]:
        required = self.required.read() if self.required else ()
        return (*required, *(each.preference.read(each.weight) for each in self.preferred))


def _selector(
    selector: LabelSelector | None,
    labels: Mapping[str, str],
    same: tuple[str, ...],
    other: tuple[str, ...] = (),
) -> Selector | None:
    """With the requirements that `matchLabelKeys` and `mismatchLabelKeys` take from the pod's own labels."""
    if selector is None:
        return None
    return (
        *selector.read(),
        *(Requirement(key, "In", (labels[key],)) for key in same if key in labels),
        *(Requirement(key, "NotIn", (labels[key],)) for key in other if key in labels),
    )


class _PodTerm(Strict, frozen=True):
    topology_key: _Key
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    def read(self, labels: Mapping[str, str], weight: int = 0) -> PodTerm:
        selector = _selector(self.label_selector, labels, self.match_label_keys, self.mismatch_label_keys)
        return PodTerm(
            self.topology_key, selector, self.namespaces, _selector(self.namespace_selector, {}, ()), weight
        )


class _WeightedPodTerm(Strict, frozen=True):
    weight: _Weight
    pod_affinity_term: _PodTerm


class _PodAffinity(Strict, frozen=True):
    required: tuple[_PodTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[_WeightedPodTerm, ...] = field(default=(), name=_PREFERRED)

    def read(self, labels: Mapping[str, str]) -> tuple[PodTerm, ...]:
        return (
            *(term.read(labels) for term in self.required),
            *(each.pod_affinity_term.read(labels, each.weight) for each in self.preferred),
        )


class Affinity(Strict, frozen=True):
    node_affinity: _NodeAffinity = _NodeAffinity()
    pod_affinity: _PodAffinity = _PodAffinity()
    pod_anti_affinity: _PodAffinity = _PodAffinity()


class SpreadConstraint(Strict, frozen=True):
    max_skew: _Positive
    topology_key: _Key
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: _Positive = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: tuple[str, ...] = ()

    def read(self, labels: Mapping[str, str]) -> Spread:
        return Spread(
            self.topology_key,
            _selector(self.label_selector, labels, self.match_label_keys),
            self.max_skew,
            required=self.when_unsatisfiable == "DoNotSchedule",
            min_domains=self.min_domains,
            honor_affinity=self.node_affinity_policy == "Honor",
            honor_taints=self.node_taints_policy == "Honor",
        )
