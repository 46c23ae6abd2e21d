"""What clients that submit pods say, and what they hear. Constraints have Kubernetes' meaning."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from apportion.proto.messages.base import Command, Event, Spec, View
from apportion.proto.messages.queries import Query
from apportion.proto.resources import NOTHING, Resources

HOSTNAME_LABEL = "kubernetes.io/hostname"
NAMESPACE_LABEL = "kubernetes.io/metadata.name"

PodState = Literal["pending", "bound", "running", "finished", "failed", "killed", "lost"]
AccessMode = Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]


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


class SubmitPods(Command[int], frozen=True):
    """Answered with the number of pods. The name of a pod that has ended may be used again."""

    pods: list[Pod]
    role: str = "*"
    policy: str = ""
    """For the pods that name none. Empty means the daemon's."""
    storage: Storage | None = None
    """Added first. Classes and volumes are an operator's to add."""


class DeletePods(Command[int], frozen=True):
    """Answered with how many there were. A placed pod is killed, and is forgotten once it has stopped."""

    ids: tuple[str, ...] = ()
    """Each is `namespace/name`, or a name in the namespace `default`."""
    all: bool = False
    """In place of `ids`: all of the sender's pods, within `role` and `namespace` if those are given."""
    role: str = ""
    namespace: str = ""


class DeleteStorage(Command[None], frozen=True):
    classes: tuple[str, ...] = ()
    volumes: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()


class GetStorage(Query[Storage], frozen=True):
    """Up to `limit` in all, in the order of the keys that `after` takes."""

    after: str = ""
    """The last of the page before: `class/NAME`, `volume/NAME` or `claim/NAMESPACE/NAME`."""
    limit: int = 1000


class PodView(View, frozen=True):
    serial: int
    id: str
    role: str
    state: PodState
    resources: Resources
    priority: int
    policy: str
    gang: str
    node: str | None
    gpus: tuple[int, ...]
    """The indices of its devices."""
    submitted_at: float
    bound_at: float | None
    running_at: float | None
    ended_at: float | None
    message: str


class GetPods(Query[list[PodView]], frozen=True):
    """In order of `serial`. A page shorter than `limit` is the last."""

    after: int = 0
    limit: int = 1000
    role: str = ""
    """Only this role's subtree."""
    namespace: str = ""
    state: PodState | None = None
    ids: tuple[str, ...] = ()
    """Only these, as far as they exist."""


class CountPods(Query[dict[str, int]], frozen=True):
    """How many of the known pods are in each state. It costs the same however many there are."""

    role: str = ""


class GetPolicies(Query[list[str]], frozen=True):
    """The names of the placement policies, the daemon's default first."""


class WatchPods(Command[None], frozen=True):
    """From now on, send `PodUpdates` for the pods that the sender may see."""

    role: str = ""
    stop: bool = False


class PodUpdate(Struct, frozen=True, gc=False, omit_defaults=True):
    id: str
    state: PodState
    time: float
    node: str | None = None
    gpus: tuple[int, ...] = ()
    message: str = ""


class PodUpdates(Event, frozen=True):
    """Every change of state after `pending`, in order."""

    updates: list[PodUpdate]


class Rejection(View, frozen=True):
    cause: str
    """The filter's name."""
    text: str
    nodes: int
    examples: list[str]


class NodeScores(View, frozen=True):
    node: str
    total: float
    scores: dict[str, float]
    """By name, weighted."""


class PodExplanation(View, frozen=True):
    """Each node is counted once: as feasible, or under the first filter that rules it out."""

    id: str
    state: PodState
    policy: str
    node: str | None
    nodes: int
    feasible: int
    rejections: list[Rejection]
    scores: list[NodeScores]
    """The best few nodes as things stand now, judged without the pod itself. Its own node comes first."""
    message: str


class WhyPod(Query[PodExplanation], frozen=True):
    id: str
    """`namespace/name`, or a name that only one pod has."""
