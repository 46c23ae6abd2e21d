"""What the master knows about each pod, and how that is stored."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from apportion.allocator.core.sharing.protocols import Binding, Shape, Work
from apportion.allocator.core.sharing.queues import Unit
from apportion.allocator.master.access import Peer
from apportion.allocator.master.records import Task
from apportion.allocator.master.stored import Record
from apportion.proto.messages.pods import Pod, PodState
from apportion.proto.messages.tasks import GangMember, TaskState
from apportion.proto.timers import Timer

ENDED = frozenset(("finished", "failed", "killed", "lost"))
Stop = Literal["", "killed", "preempted", "max_runtime"]
"""Why a pod has been told to stop."""


def ending(state: TaskState) -> PodState:
    """That of a pod whose task has ended so."""
    return state if state in ("finished", "failed", "killed") else "lost"


class StoredTemplate(Record, frozen=True):
    """Under `pod-template/SERIAL`: one pod of a submission, with its replicas. Times are nanoseconds."""

    spec: Pod
    role: str
    principal: str
    policy: str
    submitted_at: int
    submission: int
    """The same for all that came together. While `pod-submission/` has it, they are not all stored yet."""


class StoredPod(Record, frozen=True):
    """Under `pod/SERIAL`. The fields after `name` are those of a `PodRecord`."""

    template: int
    name: str
    state: PodState = "pending"
    node: str | None = None
    gpus: tuple[int, ...] = ()
    bound_at: int | None = None
    running_at: int | None = None
    ended_at: int | None = None
    deleting: bool = False
    message: str = ""
    run: str = ""
    stop: Stop = ""
    evictions: int = 0
    exit_code: int | None = None
    signal: int | None = None
    member: GangMember | None = None


class StoredStop(Record, frozen=True):
    """Under `pod-stop/ID`, while these pods are being killed or deleted."""

    serials: list[int]
    forget: bool


class Template(Struct, eq=False):
    """What replicas share."""

    serial: int
    stored: StoredTemplate
    spec: Pod
    role: str
    shape: Shape
    mirror: Peer | None = None
    """The bridge, for a pod of an external cluster."""
    pods: int = 0
    counts: dict[str, int] = {}
    """By state, for all pods of its principal and role."""


class PodRecord(Struct, eq=False):
    """One pod."""

    serial: int
    id: str
    template: Template
    state: PodState = "pending"
    node: str | None = None
    gpus: tuple[int, ...] = ()
    bound_at: int | None = None
    running_at: int | None = None
    ended_at: int | None = None
    deleting: bool = False
    """It is forgotten once it has ended."""
    message: str = ""
    run: str = ""
    stop: Stop = ""
    evictions: int = 0
    exit_code: int | None = None
    signal: int | None = None
    member: GangMember | None = None
    # The rest is not stored.
    unit: Unit | None = None
    gang: "Gang | None" = None
    binding: Binding = None
    task: Task | None = None
    ends_at: int | None = None
    """When it will have gone at the latest, if that is known."""
    work: Work | None = None
    """How the scheduler sees it on its node, once that has been asked."""
    timer: Timer | None = None
    answers: Any = None
    """What slow predicates have said about it."""
    revision: int = 0
    """Of a mirrored pod."""

    @property
    def name(self) -> str:
        return self.id.partition("/")[2]

    @property
    def role(self) -> str:
        return self.template.role

    @property
    def priority(self) -> int:
        return self.template.spec.priority

    @property
    def leaving(self) -> bool:
        return bool(self.stop)

    def spec(self) -> Pod:
        return replace(self.template.spec, name=self.name, replicas=None)

    def stored(self) -> StoredPod:
        return StoredPod(self.template.serial, self.name, *astuple(self)[_STORED])


_STORED = slice(3, len(StoredPod.__struct_fields__) + 1)


def restored(serial: int, stored: StoredPod, template: Template) -> PodRecord:
    return PodRecord(serial, f"{template.spec.namespace}/{stored.name}", template, *astuple(stored)[2:])


class Gang(Struct, eq=False):
    """Pods that start together, or at least `minimum` of them."""

    key: str
    first: Template
    """Of its first member, with which the others agree."""
    waiting: dict[PodRecord, None] = {}
    placed: dict[PodRecord, None] = {}
    ended: int = 0
    """The members that have run and ended. They still count towards the minimum."""


class StoredGang(Record, frozen=True):
    """Under `pod-gang/KEY`, once a member of a gang with a minimum has ended."""

    ended: int
