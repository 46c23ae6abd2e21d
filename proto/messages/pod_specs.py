"""Pods and their storage, as users describe them. Constraints have Kubernetes' meaning."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from apportion.proto.messages.base import Spec
from apportion.proto.resources import NOTHING, Resources

HOSTNAME_LABEL = "kubernetes.io/hostname"
NAMESPACE_LABEL = "kubernetes.io/metadata.name"

AccessMode = Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]
PodCount = int | Annotated[str, Meta(pattern=r"^[0-9]{1,3}%\Z")]


def full_id(name: str) -> str:
    """Of a pod or a claim, whose namespace may have been left out."""
    return name if "/" in name else f"default/{name}"


class Requirement(Spec, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


Selector = tuple[Requirement, ...]
"""All must hold, so an empty one matches everything."""


class NodeTerm(Spec, frozen=True):
    """With no requirement at all, it matches no node."""

    labels: Selector = ()
    fields: Selector = ()
    """On `metadata.name`, which is the agent's id."""
    weight: int = 0
    """0 in a required term, of which a node must match one. From 1 to 100 in a preferred one."""


class Toleration(Spec, frozen=True):
    """What is left out matches anything."""

    key: str = ""
    value: str | None = None
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""


class PodTerm(Spec, frozen=True):
    """Some pods, and the node label that says what counts as being near them."""

    topology_key: str
    selector: Selector | None = None
    """None matches no pod."""
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    """With neither this nor `namespaces`, the pod's own namespace."""
    weight: int = 0
    """0 in a required term. From 1 to 100 in a preferred one."""


class Spread(Spec, frozen=True):
    topology_key: str
    selector: Selector | None = None
    max_skew: int = 1
    required: bool = True
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class HostPort(Spec, frozen=True):
    port: int
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"
    ip: str = "0.0.0.0"


class Pod(Spec, frozen=True):
    name: str
    resources: Resources = NOTHING
    """Plain scalars. Less than one of `gpus` is a part of one device."""
    namespace: str = "default"
    labels: dict[str, str] = {}
    command: str | None = None
    priority: int = 0
    policy: str = ""
    gang: str = ""
    """The pods of one submission that share this are placed together or not at all."""
    replicas: int | None = None
    """If given, this stands for that many pods, called NAME-0, NAME-1 and so on."""
    node: str = ""
    """The only node that it may use."""
    node_selector: dict[str, str] = {}
    node_affinity: tuple[NodeTerm, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    claims: tuple[str, ...] = ()
    """Names of claims in its namespace."""
    annotations: dict[str, str] = {}
    """For slow predicates to read."""
    max_runtime: float | None = None
    """Seconds after which it is ended. With one, it may backfill."""
    gang_min: int | None = None
    """How many members of its gang must start together. The rest follow as ordinary pods."""
    gang_topology: str = ""
    """A node label. All members of its gang land where it has one value."""
    grace_period: float = 30.0
    """Seconds between being asked to stop and being killed."""
    preemption_policy: Literal["PreemptLowerPriority", "Never"] = "PreemptLowerPriority"
    images: tuple[str, ...] = ()
    """One for each container, init containers included. Nodes that have them score higher."""
    argv: tuple[str, ...] = ()
    """In place of `command`: a program and its arguments, which no shell reads."""
    env: dict[str, str] = {}
    workdir: str = ""
    scored_resources: Resources | None = None
    """The `cpus` and `mem` that scores count. By default its own, or else 0.1 CPU and 200 MiB."""
    controller: str = ""
    """The workload that owns it, as in `Deployment/web`."""
    controller_selector: Selector = ()
    """That of its ReplicaSet, StatefulSet or ReplicationController, whose pods are spread by default."""
    start_time: float | None = None
    """Of a pod that runs already, in seconds since 1970. The younger of two victims goes first."""
    defect: str = ""
    """Why it can go nowhere, such as `has scheduling gates`."""
    external: bool = False
    """It belongs to a Kubernetes cluster, so it goes only to that cluster's nodes, which take no others."""
    gpu_parts: int = 1
    """With more than one, its `gpus` are split evenly over that many devices of one node."""
    container_resources: Resources | None = None
    """With pod-level requests: `scored_resources` without them, as kube-scheduler scores an arriving pod."""

    @property
    def id(self) -> str:
        return f"{self.namespace}/{self.name}"

    def ids(self) -> list[str]:
        """Of the single pods that this stands for."""
        stem = self.id
        return [stem] if self.replicas is None else [f"{stem}-{index}" for index in range(self.replicas)]

    def copies(self) -> Iterator["Pod"]:
        """The single pods that this stands for."""
        if self.replicas is None:
            yield self
        for index in range(self.replicas or 0):
            yield replace(self, name=f"{self.name}-{index}", replicas=None)


class StorageClass(Spec, frozen=True):
    name: str
    provisions: bool = False
    """Whether it makes a volume for a claim that finds none."""
    wait_for_consumer: bool = True
    topologies: tuple[NodeTerm, ...] = ()
    """Where it can make volumes. Empty means anywhere."""
    default: bool = False
    driver: str = ""
    """The CSI driver of the volumes that it makes."""


class Volume(Spec, frozen=True):
    name: str
    size: int
    """In bytes."""
    storage_class: str = ""
    access_modes: tuple[AccessMode, ...] = ("ReadWriteOnce",)
    block: bool = False
    labels: dict[str, str] = {}
    node_affinity: tuple[NodeTerm, ...] = ()
    """Where it can be used. Empty means anywhere."""
    claim: str = ""
    """The `namespace/name` of the claim that it is bound to or kept for."""
    available: bool = True
    driver: str = ""
    """Its CSI driver, against whose limit on a node it counts."""
    handle: str = ""
    """What the driver calls it. Volumes with one handle count once."""


class Claim(Spec, frozen=True):
    name: str
    size: int
    namespace: str = "default"
    storage_class: str | None = None
    """None means the default class, if there is one."""
    access_modes: tuple[AccessMode, ...] = ("ReadWriteOnce",)
    block: bool = False
    selector: Selector = ()
    volume: str = ""
    """The volume that it is bound to."""
    node: str = ""
    """The node for which its volume is being made."""
    defect: str = ""
    """Why no pod can use it, such as `is being deleted`."""

    @property
    def id(self) -> str:
        return f"{self.namespace}/{self.name}"


class Storage(Spec, frozen=True):
    classes: tuple[StorageClass, ...] = ()
    volumes: tuple[Volume, ...] = ()
    claims: tuple[Claim, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.classes or self.volumes or self.claims)


class Namespace(Spec, frozen=True):
    """The labels that a `namespace_selector` reads. A namespace that is not given has only its name."""

    name: str
    labels: dict[str, str] = {}


class Service(Spec, frozen=True):
    """A set of pods that are spread over hosts and zones, unless they have constraints of their own."""

    name: str
    selector: dict[str, str]
    namespace: str = "default"

    @property
    def id(self) -> str:
        return f"{self.namespace}/{self.name}"


class DisruptionBudget(Spec, frozen=True):
    """How many of some pods may be evicted. Preemption goes past that only where nothing else serves."""

    name: str
    selector: Selector | None = None
    """As in kube-scheduler, None and an empty one both protect no pod."""
    namespace: str = "default"
    min_available: PodCount | None = None
    """A number of pods, or a percentage such as `50%`."""
    max_unavailable: PodCount | None = None
    allowed: int | None = None
    """The evictions allowed now, where Kubernetes has worked that out. It overrides the two above."""

    @property
    def id(self) -> str:
        return f"{self.namespace}/{self.name}"


class ClusterObjects(Spec, frozen=True):
    """What placement reads besides nodes, pods and storage. Each replaces any of its kind and name."""

    namespaces: tuple[Namespace, ...] = ()
    services: tuple[Service, ...] = ()
    budgets: tuple[DisruptionBudget, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.namespaces or self.services or self.budgets)
