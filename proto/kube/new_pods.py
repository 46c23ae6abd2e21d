"""Pods that are yet to be created: from a Pod as its author wrote it, or from a workload's templates."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.kube.admission import Admission
from apportion.proto.kube.checks import check_pod, check_storage
from apportion.proto.kube.gangs import Gang, read_gang
from apportion.proto.kube.pod_spec import PodObject, PodSpec, unhonoured
from apportion.proto.kube.pods import require_containers, to_pod
from apportion.proto.kube.requests import with_pod_level_requests
from apportion.proto.kube.schema import Metadata, convert
from apportion.proto.kube.storage import read_claim
from apportion.proto.kube.workloads.daemon_sets import with_daemon_tolerations
from apportion.proto.kube.workloads.kinds import WORKLOADS
from apportion.proto.kube.workloads.pod_sets import PodSet, Workload
from apportion.proto.messages.pod_specs import Claim, Pod, PodTerm, Requirement, Storage

_MOST_POD_SETS = 100_000


class _ClaimTemplate(NamedTuple):
    """Each pod's copy is named after it, between a prefix and a suffix."""

    prefix: str
    claim: Claim
    suffix: str


class PodMaker:
    """Does what the controllers and the API server would, and collects the results."""

    def __init__(self, admission: Admission) -> None:
        self.claims: list[Claim] = []
        self.daemon_sets: list[Pod] = []
        self._admission = admission
        self._made = 0
        self._pod_sets = 0

    def from_pod(self, read: PodObject, warnings: list[str]) -> Pod:
        pod = self._admit(read, "spec", warnings)
        claims = list(_ephemeral_claims(read.spec, "spec"))
        self._count(1 + len(claims))
        return self._with_claims(pod, claims)

    def from_workload(self, kind: str, workload: Workload, warnings: list[str]) -> Iterator[Pod]:
        idle = workload.is_idle()
        pod_sets = []
        for pod_set in WORKLOADS[kind].pod_sets(workload):
            pod_sets.append(pod_set._replace(replicas=0) if idle else pod_set)
            self._pod_sets += 1
            if self._pod_sets > _MOST_POD_SETS:
                raise Refusal(f"more workloads and groups than the limit of {_MOST_POD_SETS}", "limit")
        exported = bool(workload.metadata.creation_timestamp)
        templates = [
            convert(each.template.plain, PodObject, each.template.path, exported) for each in pod_sets
        ]
        marked = [read_gang(each.metadata.labels, each.metadata.annotations) for each in templates]
        alike = len({gang.topology for gang in marked}) == 1
        for pod_set, template, gang in zip(pod_sets, templates, marked, strict=True):
            pod_set = pod_set._replace(gang=_gang(pod_set, gang, alike))
            yield from self._from_template(workload, pod_set, template, warnings)

    def _from_template(
        self, workload: Workload, pod_set: PodSet, template: PodObject, warnings: list[str]
    ) -> Iterator[Pod]:
        field, spec = f"{pod_set.template.path}.spec", template.spec
        warnings += unhonoured(pod_set.template.at("spec").plain or {}, spec, field)
        claims = [_ClaimTemplate(f"{claim.name}-", claim, "") for claim in pod_set.claims]
        shadowed = {claim.name for claim in pod_set.claims}
        spec = replace(spec, volumes=tuple(each for each in spec.volumes if each.name not in shadowed))
        claims += _ephemeral_claims(spec, field)
        deadlines = filter(None, (spec.active_deadline_seconds, pod_set.deadline))
        spec = replace(
            spec,
            volumes=tuple(each for each in spec.volumes if not each.ephemeral),
            active_deadline_seconds=min(deadlines, default=None),
            priority_class_name=spec.priority_class_name or pod_set.priority_class,
        )
        labels = {**pod_set.labels, **template.metadata.labels}
        metadata = Metadata(
            pod_set.name, "", workload.metadata.namespace, labels, template.metadata.annotations
        )
        pod = _as_member(self._admit(PodObject(metadata, spec), field, warnings), workload, pod_set)
        if pod_set.on_every_node:
            self.daemon_sets.append(with_daemon_tolerations(pod, spec.host_network))
            return
        self._count((1 if pod_set.replicas is None else pod_set.replicas) * (1 + len(claims)))
        if not (claims or pod_set.own_labels):
            yield replace(pod, replicas=pod_set.replicas)
            return
        for each in _copies(pod, pod_set):
            yield self._with_claims(each, claims)

    def _admit(self, read: PodObject, field: str, warnings: list[str]) -> Pod:
        require_containers(read.spec, field)
        warnings += self._admission.missing(read.spec, field)
        namespace = read.metadata.namespace or "default"
        spec = self._admission.admit(with_pod_level_requests(read.spec, field), namespace)
        pod = to_pod(replace(read, spec=spec), field)
        return replace(pod, defect=self._admission.objection(spec, namespace) or pod.defect)

    def _count(self, more: int) -> None:
        self._made += more
        if self._made > limits.PENDING_PODS:
            raise Refusal(f"more pods and claims than the limit of {limits.PENDING_PODS}", "limit")

    def _with_claims(self, pod: Pod, templates: list[_ClaimTemplate]) -> Pod:
        if not templates:
            return pod
        claims = tuple(
            replace(claim, name=prefix + pod.name + suffix, namespace=pod.namespace)
            for prefix, claim, suffix in templates
        )
        check_storage(Storage(claims=claims))
        self.claims += claims
        return replace(pod, claims=tuple(dict.fromkeys((*pod.claims, *(claim.name for claim in claims)))))


def read_pod_spec(
    spec: Any, name: str, namespace: str = "default", labels: dict[str, str] | None = None
) -> tuple[Pod, list[str]]:
    """One pod from a decoded `spec`, with warnings about the fields that are not honoured."""
    read, admission = convert(spec, PodSpec, "spec"), Admission()
    pod = to_pod(PodObject(Metadata(name, "", namespace, labels or {}), admission.prioritise(read)), "spec")
    return pod, [*unhonoured(spec, read, "spec"), *admission.missing(read, "spec")]


def _gang(pod_set: PodSet, marked: Gang, alike: bool) -> Gang:
    """What a template says comes first. Pods that alone must share a domain are a gang of their own."""
    if marked.name:
        return marked
    if marked.topology and not (alike and pod_set.gang.name):
        return marked._replace(name=pod_set.name)
    own = pod_set.gang
    name = own.name or (pod_set.name if marked.minimum else "")
    return Gang(name, marked.minimum or own.minimum, marked.topology or own.topology)


def _as_member(pod: Pod, workload: Workload, pod_set: PodSet) -> Pod:
    gang, rivals = pod_set.gang, pod.anti_affinity
    if key := pod_set.exclusive_by:
        others = (Requirement(key, "Exists"), Requirement(key, "NotIn", (pod.labels[key],)))
        rivals = (*rivals, PodTerm(gang.topology, others))
    pod = replace(
        pod,
        controller=f"{workload.kind}/{workload.name}",
        controller_selector=pod_set.selector,
        gang=gang.name,
        gang_min=gang.minimum,
        gang_topology=gang.topology,
        anti_affinity=rivals,
    )
    check_pod(pod)
    return pod


def _copies(pod: Pod, pod_set: PodSet) -> Iterator[Pod]:
    if pod_set.replicas is None:
        yield pod
    for index in range(pod_set.first_index, pod_set.first_index + (pod_set.replicas or 0)):
        labels = pod.labels | pod_set.own_labels(index) if pod_set.own_labels else pod.labels
        yield replace(pod, name=f"{pod.name}-{index}", labels=labels)


def _ephemeral_claims(spec: PodSpec, field: str) -> Iterator[_ClaimTemplate]:
    for index, volume in enumerate(spec.volumes):
        if volume.ephemeral:
            at = f"{field}.volumes[{index}].ephemeral.volumeClaimTemplate"
            yield _ClaimTemplate(
                "", read_claim(volume.ephemeral.volume_claim_template, at), f"-{volume.name}"
            )
