"""The pods that a Deployment, StatefulSet, Job or the like would make."""

import json
import zlib
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from apportion.proto import limits
from apportion.proto.kube.schema import Loose, Metadata, convert
from apportion.proto.kube.storage import read_claim
from apportion.proto.messages.pods import Claim, Pod

WORKLOADS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_TEMPLATE_HASH = "pod-template-hash"
_Count = Annotated[int, Meta(ge=0, le=limits.PENDING_PODS)]


class _Template(Loose, frozen=True):
    spec: dict[str, Any]
    metadata: Metadata = Metadata()


class _Ordinals(Loose, frozen=True):
    start: Annotated[int, Meta(ge=0, lt=2**31)] = 0


class _Spec(Loose, frozen=True):
    template: _Template
    replicas: _Count = 1
    parallelism: _Count = 1
    completions: Annotated[int, Meta(ge=0)] | None = None
    suspend: bool = False
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: list[dict[str, Any]] = []


class _Condition(Loose, frozen=True):
    type: str = ""
    status: bool | str = ""


class _Status(Loose, frozen=True):
    completion_time: str = ""
    conditions: tuple[_Condition, ...] = ()

    @property
    def ended(self) -> bool:
        failed = any(each.type == "Failed" and each.status == "True" for each in self.conditions)
        return failed or bool(self.completion_time)


class Workload(NamedTuple):
    pod_spec: dict[str, Any]
    pod_metadata: Metadata
    replicas: int
    claims: list[Claim]
    first_ordinal: int | None
    """Only a StatefulSet has one."""


def read_workload(kind: str, plain: dict[str, Any], metadata: Metadata) -> Workload:
    spec = convert(plain.get("spec", {}), _Spec, "spec")
    replicas = spec.replicas
    if kind == "Job":
        idle = spec.suspend or convert(plain.get("status", {}), _Status, "status").ended
        wanted = spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)
        replicas = 0 if idle else wanted
    labels = (
        _controller_labels(kind, metadata.name, plain["spec"]["template"]) | spec.template.metadata.labels
    )
    claims = []
    for index, each in enumerate(spec.volume_claim_templates):
        where = f"spec.volumeClaimTemplates[{index}]"
        claims.append(
            read_claim(each, convert(each.get("metadata", {}), Metadata, f"{where}.metadata"), where)
        )
    return Workload(
        spec.template.spec,
        replace(spec.template.metadata, name=metadata.name, namespace=metadata.namespace, labels=labels),
        replicas,
        claims,
        spec.ordinals.start if kind == "StatefulSet" else None,
    )


def stateful_pods(template: Pod, first_ordinal: int) -> Iterator[Pod]:
    for ordinal in range(first_ordinal, first_ordinal + (template.replicas or 0)):
        name = f"{template.name}-{ordinal}"
        own = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
        yield replace(template, name=name, replicas=None, labels=template.labels | own)


def owners(metadata: Metadata) -> Iterator[tuple[str, str, str]]:
    """Each one's kind, namespace and name. A pod's Deployment is among them."""
    for owner in metadata.owner_references:
        yield owner.kind, metadata.namespace or "default", owner.name
        if owner.kind == "ReplicaSet" and (suffix := metadata.labels.get(_TEMPLATE_HASH)):
            yield "Deployment", metadata.namespace or "default", owner.name.removesuffix(f"-{suffix}")


def _controller_labels(kind: str, name: str, template: dict[str, Any]) -> dict[str, str]:
    """Selectors and `matchLabelKeys` use these to tell a workload's pods from those of an earlier version."""
    if kind == "Job":
        keys = ("job-name", "controller-uid")
        return {prefix + key: name for key in keys for prefix in ("", "batch.kubernetes.io/")}
    key = {"Deployment": _TEMPLATE_HASH, "StatefulSet": "controller-revision-hash"}.get(kind)
    return {key: f"{zlib.crc32(json.dumps(template, sort_keys=True).encode()):08x}"} if key else {}
