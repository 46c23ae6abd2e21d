"""What clients that submit pods say, and what they hear."""

from typing import Literal

from msgspec import Struct

from apportion.proto.messages.base import Command, Event, View
from apportion.proto.messages.pod_specs import (
    HOSTNAME_LABEL as HOSTNAME_LABEL,
    NAMESPACE_LABEL as NAMESPACE_LABEL,
    AccessMode as AccessMode,
    Claim as Claim,
    ClusterObjects as ClusterObjects,
    DisruptionBudget as DisruptionBudget,
    HostPort as HostPort,
    Namespace as Namespace,
    NodeTerm as NodeTerm,
    Pod as Pod,
    PodTerm as PodTerm,
    Requirement as Requirement,
    Selector as Selector,
    Service as Service,
    Spread as Spread,
    Storage as Storage,
    StorageClass as StorageClass,
    Toleration as Toleration,
    Volume as Volume,
    full_id as full_id,
)
from apportion.proto.messages.queries import Query
from apportion.proto.messages.why import BindingLimit, KeptRoom
from apportion.proto.resources import Resources

PodState = Literal["pending", "bound", "running", "finished", "failed", "killed", "lost"]


class SubmitPods(Command[int], frozen=True):
    """Answered with the number of pods. The name of a pod that has ended may be used again."""

    pods: list[Pod]
    role: str = "*"
    policy: str = ""
    """For the pods that name none. Empty means the daemon's."""
    storage: Storage | None = None
    """Added first. Classes and volumes are an operator's to add."""
    objects: ClusterObjects | None = None
    """Added first. Namespaces are an operator's to add; a service or a budget is its maker's."""


class DeletePods(Command[int], frozen=True):
    """Answered with how many there were. A placed pod is killed, and is forgotten once it has stopped."""

    ids: tuple[str, ...] = ()
    """Each is `namespace/name`, or a name in the namespace `default`."""
    all: bool = False
    """In place of `ids`: all of the sender's pods, within `role` and `namespace` if those are given."""
    role: str = ""
    namespace: str = ""
    workloads: tuple[str, ...] = ()
    """Like `ids`, but each may also name a workload, a gang or replicas: `web`, `shop/deployment/web`."""


class KillPods(Command[int], frozen=True):
    """Like `DeletePods`, but they stay listed, as `killed`. Answered with how many had not ended."""

    ids: tuple[str, ...]


class DeleteStorage(Command[None], frozen=True):
    """Also for what came in `objects`. A claim, a service or a budget is `namespace/name`."""

    classes: tuple[str, ...] = ()
    volumes: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    services: tuple[str, ...] = ()
    budgets: tuple[str, ...] = ()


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
    reason: str = ""
    """In a few words, why it waits."""
    nominated: tuple[str, ...] = ()
    """The first few nodes on which room is kept for it, or for its gang."""
    expected_start: float | None = None
    """Known if all the work in its nomination's way has a `max_runtime`."""
    evictions: int = 0
    gang_min: int | None = None
    run: str = ""
    """The identity of its latest run."""
    exit_code: int | None = None
    signal: int | None = None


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
    node: str = ""
    gang: str = ""


class CountPods(Query[dict[str, int]], frozen=True):
    """How many of the known pods are in each state. It costs the same however many there are."""

    role: str = ""


class GetPolicies(Query[list[str]], frozen=True):
    """The names of the placement policies, the daemon's default first."""


class WatchPods(Command[None], frozen=True):
    """From now on, send `PodUpdates` for the pods that the sender may see."""

    role: str = ""
    stop: bool = False
    ids: tuple[str, ...] = ()
    """Only these, which need not exist yet."""


class PodUpdate(Struct, frozen=True, gc=False, omit_defaults=True):
    id: str
    state: PodState
    time: float
    node: str | None = None
    gpus: tuple[int, ...] = ()
    message: str = ""
    run: str = ""
    exit_code: int | None = None
    signal: int | None = None


class PodUpdates(Event, frozen=True):
    """Every change of state after the first `pending`, in order. An evicted pod is `pending` again."""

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
    limits: list[BindingLimit] = []
    """Those that leave too little for it."""
    nomination: KeptRoom | None = None
    """Its own."""
    nominations: list[KeptRoom] = []
    """Others', on nodes where it would fit but for them."""


class WhyPod(Query[PodExplanation], frozen=True):
    id: str
    """`namespace/name`, or a name that only one pod has."""
