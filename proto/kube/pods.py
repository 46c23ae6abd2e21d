"""A Kubernetes pod as one of ours."""

import sys
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.kube.checks import check_pod
from apportion.proto.kube.constraints import KubeToleration
from apportion.proto.kube.containers import host_ports
from apportion.proto.kube.gangs import read_gang
from apportion.proto.kube.pod_spec import PodObject, PodSpec
from apportion.proto.kube.requests import read_requests
from apportion.proto.kube.schema import Key, Metadata, convert, located, read_metadata, read_time
from apportion.proto.messages.pod_specs import Pod, Toleration

TEMPLATE_HASH = "pod-template-hash"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_STATIC = "kubernetes.io/config.mirror"


def read_pod(plain: dict[str, Any]) -> Pod:
    """One that an API server has admitted, and so has filled in."""
    read = convert(plain, PodObject, "", drop_unknown=True)
    pod = to_pod(read, "spec")
    if read.spec.resource_claims and not pod.defect:
        return replace(pod, defect="has a device claim, which is not supported")
    return pod


def controller_key(plain: dict[str, Any]) -> Key | None:
    return read_metadata(plain).controller()


def to_pod(read: PodObject, field: str) -> Pod:
    """`field` is where its spec stands. One that runs already keeps only what bears on placement."""
    metadata, spec = read.metadata, read.spec
    runs = bool(spec.node_name and read.status.phase)
    labels, node_selector = metadata.labels, spec.node_selector
    if runs:
        labels, node_selector = _shared_labels(*labels.items()), _shared_labels(*node_selector.items())
    requests = read_requests(spec, read.status, field)
    gang = read_gang(labels, metadata.annotations)
    sidecars = [container for container in spec.init_containers if container.keeps_running]
    deadline, grace = spec.active_deadline_seconds, spec.termination_grace_period_seconds
    pod = Pod(
        metadata.name,
        requests.held,
        sys.intern(metadata.namespace or "default"),
        labels,
        priority=spec.priority or 0,
        policy="" if spec.scheduler_name == "default-scheduler" else spec.scheduler_name,
        gang=gang.name,
        gang_min=gang.minimum if gang.name else None,
        gang_topology=gang.topology if gang.name else "",
        node=sys.intern(spec.node_name),
        node_selector=node_selector,
        node_affinity=spec.affinity.node_affinity.read(),
        tolerations=_shared_tolerations(spec.tolerations),
        affinity=spec.affinity.pod_affinity.read(labels),
        anti_affinity=spec.affinity.pod_anti_affinity.read(labels),
        spread=tuple(constraint.read(labels) for constraint in spec.topology_spread_constraints),
        host_ports=tuple(host_ports([*sidecars, *spec.containers], spec.host_network)),
        claims=_claims(spec, metadata.name),
        max_runtime=deadline and float(min(deadline, limits.SECONDS)),
        grace_period=1.0 if grace < 0 else float(min(grace, limits.SECONDS)),
        preemption_policy=spec.preemption_policy or "PreemptLowerPriority",
        images=_images(spec),
        scored_resources=requests.scored,
        container_resources=requests.of_containers,
        controller=sys.intern(workload_of(metadata)),
        start_time=read_time(read.status.start_time, "status.startTime"),
        defect=_gates(spec),
    )
    if not runs:
        pod = _with_program(pod, read, field)
    with located(field):
        check_pod(pod)
    return pod


def require_containers(spec: PodSpec, field: str) -> None:
    if not spec.containers:
        raise Refusal(f"{field}.containers: a pod needs at least one container")


def workload_of(metadata: Metadata) -> str:
    """As `Kind/name`. A ReplicaSet stands for its Deployment, and a static pod belongs to its Node."""
    if (owner := metadata.controller()) is None:
        return "Node/" if _STATIC in metadata.annotations else ""
    kind, _, name = owner
    if kind == "ReplicaSet" and name.endswith(suffix := f"-{metadata.labels.get(TEMPLATE_HASH)}"):
        return f"Deployment/{name.removesuffix(suffix)}"
    return f"{kind}/{name}"


def _with_program(pod: Pod, read: PodObject, field: str) -> Pod:
    annotations = {key: text for key, text in read.metadata.annotations.items() if key != _LAST_APPLIED}
    if not read.spec.containers:
        return replace(pod, annotations=annotations)
    first = read.spec.containers[0]
    argv, env = first.program(f"{field}.containers[0]")
    return replace(
        pod,
        annotations=annotations,
        command=first.command_line(),
        argv=argv,
        env=env,
        workdir=first.working_dir,
    )


def _claims(spec: PodSpec, pod_name: str) -> tuple[str, ...]:
    names = []
    for volume in spec.volumes:
        if volume.persistent_volume_claim:
            names.append(volume.persistent_volume_claim.claim_name)
        elif volume.ephemeral:
            names.append(f"{pod_name}-{volume.name}")
    return tuple(dict.fromkeys(names))


def _images(spec: PodSpec) -> tuple[str, ...]:
    images = [container.image for container in (*spec.containers, *spec.init_containers)]
    return tuple(map(sys.intern, images)) if any(images) else ()


def _gates(spec: PodSpec) -> str:
    if not spec.scheduling_gates:
        return ""
    return f"has scheduling gates: {', '.join(gate.name for gate in spec.scheduling_gates)[:200]}"


# A cluster has many pods and few kinds of pod, so equal parts are kept once.


@lru_cache(maxsize=16_384)
def _shared_labels(*items: tuple[str, str]) -> dict[str, str]:
    return {sys.intern(key): sys.intern(value) for key, value in items}


@lru_cache(maxsize=1024)
def _shared_tolerations(tolerations: tuple[KubeToleration, ...]) -> tuple[Toleration, ...]:
    return tuple(toleration.read() for toleration in tolerations)
