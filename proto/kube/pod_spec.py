"""The fields of a pod that bear on scheduling, and the names of those that do not."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from apportion.proto.kube.constraints import Affinity, KubeToleration, SpreadConstraint
from apportion.proto.kube.containers import Container, Requirements
from apportion.proto.kube.quantities import Quantity
from apportion.proto.kube.schema import Condition, Loose, Object
from apportion.proto.kube.strays import strays

Priority = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
Deadline = Annotated[int, Meta(ge=1)]
PreemptionPolicy = Literal["", "PreemptLowerPriority", "Never"]

_HARMLESS_IN_PODS = """automountServiceAccountToken dnsConfig dnsPolicy
enableServiceLinks ephemeralContainers hostAliases hostIPC hostPID hostUsers hostname hostnameOverride
imagePullSecrets os readinessGates restartPolicy securityContext serviceAccount serviceAccountName
setHostnameAsFQDN shareProcessNamespace subdomain"""
_HARMLESS_IN_CONTAINERS = """envFrom imagePullPolicy lifecycle livenessProbe readinessProbe
resizePolicy restartPolicyRules securityContext startupProbe stdin stdinOnce terminationMessagePath
terminationMessagePolicy tty volumeDevices volumeMounts"""
_PLAIN_VOLUMES = "configMap csi downwardAPI emptyDir gitRepo hostPath image nfs projected secret"


class _ClaimSource(Loose, frozen=True):
    claim_name: str


class _Ephemeral(Loose, frozen=True):
    volume_claim_template: dict[str, Any]


class _PodVolume(Loose, frozen=True):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: _Ephemeral | None = None


class _Named(Loose, frozen=True):
    name: str = ""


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
    priority: Priority | None = None
    priority_class_name: str = ""
    preemption_policy: PreemptionPolicy = ""
    runtime_class_name: str = ""
    scheduler_name: str = ""
    scheduling_gates: tuple[_Named, ...] = ()
    resource_claims: tuple[_Named, ...] = ()
    active_deadline_seconds: Deadline | None = None
    termination_grace_period_seconds: int = 30


class _ContainerStatus(Loose, frozen=True):
    name: str = ""
    allocated_resources: dict[str, Quantity] = {}
    resources: Requirements | None = None


class PodStatus(Loose, frozen=True):
    phase: str = ""
    start_time: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()

    @property
    def resize_is_infeasible(self) -> bool:
        pending = (each.reason for each in self.conditions if each.type == "PodResizePending")
        return next(pending, "") == "Infeasible"

    def of(self, container: Container) -> _ContainerStatus | None:
        """Of a container that can be resized: a main one, or a sidecar."""
        for each in self.init_container_statuses if container.keeps_running else self.container_statuses:
            if each.name == container.name:
                return each
        return None


class PodObject(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


KNOWN_IN_PODS = frozenset((*PodSpec.__struct_encode_fields__, *_HARMLESS_IN_PODS.split()))
KNOWN_IN_CONTAINERS = frozenset((*Container.__struct_encode_fields__, *_HARMLESS_IN_CONTAINERS.split()))
_KNOWN_IN_VOLUMES = frozenset((*_PodVolume.__struct_encode_fields__, *_PLAIN_VOLUMES.split()))


def unhonoured(plain: Mapping[str, Any], spec: PodSpec, field: str) -> Iterator[str]:
    """What Kubernetes would take into account, or refuse, and we pass over."""
    yield from strays(plain, KNOWN_IN_PODS, field)
    for part in ("initContainers", "containers", "volumes"):
        known = _KNOWN_IN_VOLUMES if part == "volumes" else KNOWN_IN_CONTAINERS
        for index, item in enumerate(plain.get(part) or ()):
            yield from strays(item or {}, known, f"{field}.{part}[{index}]")
    if (
        spec.containers and (first := spec.containers[0]).command and not first.image
    ):  # It is meant for a worker.
        if first.has_indirect_variables() or (plain["containers"][0] or {}).get("envFrom"):
            yield f"{field}.containers[0]: valueFrom and envFrom are not honoured"
        if spec.init_containers or len(spec.containers) > 1:
            yield f"{field}.containers: only the first is run; the others just add their requests"
    if spec.resource_claims:
        yield f"{field}.resourceClaims is not honoured"
    elif any(container.resources.claims for container in (*spec.init_containers, *spec.containers)):
        yield f"{field}.containers[].resources.claims is not honoured"
