"""What a bridge to an external cluster, such as Kubernetes, says and hears.

That cluster is the truth. The bridge registers its nodes as `external` agents, and mirrors its pods and
storage. The daemon stores none of it, forgets it when the connection closes, and answers with `Decisions`.
"""

from msgspec import Struct

from apportion.proto.messages.base import Command, Event, Spec, View
from apportion.proto.messages.pod_specs import ClusterObjects, Pod, Storage
from apportion.proto.messages.queries import Query


class ExternalPod(Spec, frozen=True):
    """A pod as the external cluster has it."""

    pod: Pod
    role: str = ""
    """Empty for another scheduler's pod, which takes up room, counts in no role and is never evicted."""
    node: str = ""
    """Where it is bound, whether or not it fits there. Empty while it waits."""
    terminating: bool = False
    """It is being deleted, and holds its room until it is gone."""
    revision: int = 0
    """Repeated in each decision about it, so that the bridge can tell one that is out of date."""


class MirrorPods(Command[dict[str, str]], frozen=True):
    """Each pod replaces what is known under its id. Answered with the ids left out, each with why."""

    pods: list[ExternalPod] = []
    gone: list[str] = []
    """Ids to forget first. Unknown ones are passed over."""
    more: bool = False
    """More follow at once: place no pod until a command without this has been applied."""


class MirrorObjects(Command[None], frozen=True):
    """Each object replaces any of its kind and name, as it is: the daemon binds no claim by itself."""

    storage: Storage = Storage()
    objects: ClusterObjects = ClusterObjects()
    gone: dict[str, list[str]] = {}
    """Ids to forget first, under `classes`, `volumes`, `claims`, `namespaces`, `services` or `budgets`."""


class Assignment(Struct, frozen=True, gc=False, omit_defaults=True):
    """A pod and its node."""

    id: str
    revision: int
    node: str
    volumes: dict[str, str] = {}
    """For the id of each claim that was unbound, the volume to bind. Empty means that one must be made."""


class Preemption(Struct, frozen=True):
    """Pods to delete, and the pods that are nominated to their room."""

    victims: list[Assignment]
    nominated: list[Assignment]
    reason: str


class Decisions(Event, frozen=True):
    """What the bridge is to carry out. The books count it as done until the pods are mirrored again."""

    bindings: list[Assignment] = []
    """The members of a gang that start together are in one event."""
    preemptions: list[Preemption] = []


class WhyPending(Query[dict[str, str]], frozen=True):
    """The message of `why` for each of these pods that has been tried and still waits."""

    ids: list[str]


class ShadowDifference(View, frozen=True):
    """A pod about which Apportion disagrees with the cluster's own scheduler."""

    id: str
    role: str
    time: float
    theirs: str
    """The node that the cluster's scheduler chose. Empty if it found none."""
    ours: str
    """The node that Apportion would have chosen. Empty if the pod would have waited."""
    reason: str


class CompareChoice(Command[ShadowDifference | None], frozen=True):
    """Judge another scheduler's choice for a pod that is not mirrored yet. None if it is among the best."""

    pod: Pod
    role: str
    node: str = ""
    """Empty if that scheduler found none."""


class ShadowReport(View, frozen=True):
    """All zero unless a bridge runs in the shadow mode."""

    compared: int
    differed: int
    differences: list[ShadowDifference]
    """The latest 1,000 at most, newest first."""


class GetShadowReport(Query[ShadowReport], frozen=True):
    """How the choices that were compared came out."""
