"""A pod spec, whether it stands in a Pod or in a workload's template."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from msgspec import Meta

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.constraints import Affinity, KubeToleration, SpreadConstraint
from apportion.proto.kube.containers import Container, Requirements, host_ports, read_amounts, total_requests
from apportion.proto.kube.quantities import Quantity, to_resources
from apportion.proto.kube.schema import Loose, Metadata
from apportion.proto.kube.strays import strays
from apportion.proto.messages.pods import NAMESPACE_LABEL, Pod
from apportion.proto.resources import Resources

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_GANG_KEYS = (
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io/name",
    "scheduling.k8s.io/group-name",
)
_HARMLESS_IN_PODS = """activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy
enableServiceLinks ephemeralContainers hostAliases hostIPC hostPID hostUsers hostname hostnameOverride
imagePullSecrets os readinessGates restartPolicy securityContext serviceAccount serviceAccountName
setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds"""
_HARMLESS_IN_CONTAINERS = """env envFrom image imagePullPolicy lifecycle livenessProbe name readinessProbe
resizePolicy restartPolicyRules securityContext startupProbe stdin stdinOnce terminationMessagePath
terminationMessagePolicy tty volumeDevices volumeMounts workingDir"""
_PLAIN_VOLUMES = "configMap downwardAPI emptyDir gitRepo hostPath image nfs projected secret"


class _ClaimSource(Loose, frozen=True):
    claim_name: str


class _Ephemeral(Loose, frozen=True):
    volume_claim_template: dict[str, Any]


class _PodVolume(Loose, frozen=True):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: _Ephemeral | None = None


class PodSpec(Loose, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    overhead: dict[str, Quantity] = {}
    resources: Requirements = Requirements()
    host_network: bool = False
    node_name: str = ""
    node_selector: dict[str, str] = {}
    tolerations: tuple[KubeToleration, ...] = ()
    affinity: Affinity = Affinity()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[_PodVolume, ...] = ()
    priority: Annotated[int, Meta(ge=-(2**31), lt=2**31)] | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    runtime_class_name: str = ""
    scheduler_name: str = ""


KNOWN_IN_PODS = frozenset((*PodSpec.__struct_encode_fields__, *_HARMLESS_IN_PODS.split()))
KNOWN_IN_CONTAINERS = frozenset((*Container.__struct_encode_fields__, *_HARMLESS_IN_CONTAINERS.split()))
_KNOWN_IN_VOLUMES = frozenset((*_PodVolume.__struct_encode_fields__, *_PLAIN_VOLUMES.split()))


def to_pod(spec: PodSpec, metadata: Metadata, field: str, priorities: Mapping[str, int]) -> Pod:
    labels, marks = metadata.labels, metadata.labels | metadata.annotations
    sidecars = [container for container in spec.init_containers if container.keeps_running]
    claims = (source.claim_name for volume in spec.volumes if (source := volume.persistent_volume_claim))
    return Pod(
        metadata.name,
        _requests(spec, field),
        metadata.namespace or "default",
        labels,
        command=spec.containers[0].command_line() if spec.containers else None,
        priority=priorities.get(spec.priority_class_name, 0) if spec.priority is None else spec.priority,
        policy="" if spec.scheduler_name == "default-scheduler" else spec.scheduler_name,
        gang=next((marks[key] for key in _GANG_KEYS if key in marks), ""),
        node=spec.node_name,
        node_selector=spec.node_selector,
        node_affinity=spec.affinity.node_affinity.read(),
        tolerations=tuple(toleration.read() for toleration in spec.tolerations),
        affinity=spec.affinity.pod_affinity.read(labels),
        anti_affinity=spec.affinity.pod_anti_affinity.read(labels),
        spread=tuple(constraint.read(labels) for constraint in spec.topology_spread_constraints),
        host_ports=tuple(host_ports([*sidecars, *spec.containers], spec.host_network)),
        claims=tuple(dict.fromkeys(claims)),
        annotations={key: text for key, text in metadata.annotations.items() if key != _LAST_APPLIED},
    )


def _requests(spec: PodSpec, field: str) -> Resources:
    total = total_requests(spec.containers, spec.init_containers, field)
    requests, limits = spec.resources.read(f"{field}.resources")
    for name, amount in (limits | total | requests).items():  # What is said of the whole pod comes first.
        total[name] = amount
    total.update(read_amounts(spec.overhead, f"{field}.overhead"))
    return to_resources(total, f"{field}.containers")


def require_containers(spec: PodSpec, field: str) -> None:
    if not spec.containers:
        raise Refusal(f"{field}.containers: a pod needs at least one container")


def unhonoured(
    plain: Mapping[str, Any],
    spec: PodSpec,
    pod: Pod,
    field: str,
    priorities: Mapping[str, int],
    placed: bool = False,
) -> Iterator[str]:
    """What Kubernetes would take into account, or refuse, and we pass over."""
    terms = (*pod.affinity, *pod.anti_affinity)
    if any(each.key != NAMESPACE_LABEL for term in terms for each in term.namespace_selector or ()):
        yield f"{field}.affinity: namespaceSelector is not honoured for labels other than {NAMESPACE_LABEL}"
    if placed:  # The rest bears only on where the pod itself goes.
        return
    yield from strays(plain, KNOWN_IN_PODS, field)
    for part in ("initContainers", "containers", "volumes"):
        known = _KNOWN_IN_VOLUMES if part == "volumes" else KNOWN_IN_CONTAINERS
        for index, item in enumerate(plain.get(part, ())):
            yield from strays(item, known, f"{field}.{part}[{index}]")
    if any(container.resources.claims for container in (*spec.init_containers, *spec.containers)):
        yield f"{field}.containers[].resources.claims is not honoured"
    if spec.priority is None and spec.priority_class_name and spec.priority_class_name not in priorities:
        name = quote(spec.priority_class_name)
        yield f"{field}.priorityClassName is not honoured: no PriorityClass {name} was given with it"
    if spec.preemption_policy == "PreemptLowerPriority" and pod.priority > 0 and not pod.node:
        yield f"{field}.preemptionPolicy is not honoured: running pods are never preempted"
    if spec.runtime_class_name and not spec.overhead:
        yield f"{field}.runtimeClassName is not honoured: give its overhead and node selector in the pod"
