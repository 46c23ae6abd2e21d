"""The controllers that come with Kubernetes."""

import json
import zlib
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from apportion.proto.kube.cluster_objects import read_selector
from apportion.proto.kube.pod_spec import Deadline
from apportion.proto.kube.pods import TEMPLATE_HASH
from apportion.proto.kube.schema import LabelSelector
from apportion.proto.kube.storage import read_claim
from apportion.proto.kube.workloads.fields import Field
from apportion.proto.kube.workloads.pod_sets import PodSet, Workload, index_label
from apportion.proto.messages.pod_specs import Requirement, Selector

REVISION_HASH = "controller-revision-hash"
_Index = Annotated[int, Meta(ge=0, lt=2**31)]


def replica_set(workload: Workload, templates: list[Field]) -> Iterator[PodSet]:
    (template,) = templates
    replicas = workload.root.count("spec.replicas")
    yield PodSet(template, workload.name, replicas, selector=_selector(workload, template))


def deployment(workload: Workload, templates: list[Field]) -> Iterator[PodSet]:
    for pods in replica_set(workload, templates):
        version = _version(pods.template)
        selector = (*pods.selector, Requirement(TEMPLATE_HASH, "In", (version,)))
        yield pods._replace(labels={TEMPLATE_HASH: version}, selector=selector)


def stateful_set(workload: Workload, templates: list[Field]) -> Iterator[PodSet]:
    def own_labels(index: int) -> dict[str, str]:
        name = f"{workload.name}-{index}"
        return {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(index)}

    claims = workload.root.at("spec.volumeClaimTemplates")
    for pods in replica_set(workload, templates):
        yield pods._replace(
            labels={REVISION_HASH: _version(pods.template)},
            own_labels=own_labels,
            first_index=workload.root.get("spec.ordinals.start", 0, _Index),
            claims=[read_claim(each.plain, each.path) for each in claims.children()],
        )


def daemon_set(workload: Workload, templates: list[Field]) -> Iterator[PodSet]:
    (template,) = templates
    yield PodSet(template, workload.name, None, {REVISION_HASH: _version(template)}, on_every_node=True)


def job(workload: Workload, templates: list[Field]) -> Iterator[PodSet]:
    """A CronJob stands for one run of its Job."""
    yield job_pods(templates[0], workload.name)


def job_pods(template: Field, name: str, indexed_by_default: bool = False) -> PodSet:
    spec = template.parent
    parallelism = spec.count("parallelism")
    indexed = spec.get("completionMode", "Indexed" * indexed_by_default) == "Indexed"
    keys = ("job-name", "controller-uid")
    return PodSet(
        template,
        name,
        min(parallelism, spec.get("completions", parallelism, _Index)),
        {prefix + key: name for key in keys for prefix in ("", "batch.kubernetes.io/")},
        index_label("batch.kubernetes.io/job-completion-index") if indexed else None,
        deadline=spec.get("activeDeadlineSeconds", None, Deadline),
    )


def _selector(workload: Workload, template: Field) -> Selector:
    labels: dict[str, str] = template.get("metadata.labels", {}, dict[str, str])
    return read_selector(workload.root.plain) or LabelSelector(labels).read()


def _version(template: Field) -> str:
    """Selectors and `matchLabelKeys` use it to tell a workload's pods from those of an earlier template."""
    return f"{zlib.crc32(json.dumps(template.plain, sort_keys=True, default=str).encode()):08x}"
