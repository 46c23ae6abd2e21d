"""What the master knows about each pod, and how that is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from apportion.allocator.master.pods.placer import Binding, Shape
from apportion.allocator.master.records import Task
from apportion.allocator.master.stored import Record
from apportion.allocator.master.timers import Timer
from apportion.proto.durations import to_seconds
from apportion.proto.messages.pods import Claim, Pod, PodState, PodView

if TYPE_CHECKING:
    from apportion.allocator.master.pods.queues import Line

ENDED = frozenset(("finished", "failed", "killed", "lost"))


class StoredTemplate(Record, frozen=True):
    """Under `pod-template/SERIAL`: one pod of a submission, with its replicas. Times are nanoseconds."""

    spec: Pod
    role: str
    principal: str
    policy: str
    submitted_at: int
    submission: int
    """The same for all that came together."""


class StoredPod(Record, frozen=True):
    """Under `pod/SERIAL`."""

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


class StoredClaim(Record, frozen=True):
    """Under `claim/NAMESPACE/NAME`. Classes and volumes go as they are, under `class` and `volume`."""

    claim: Claim
    principal: str = ""


@dataclass(slots=True, eq=False)
class Template:
    """What replicas share."""

    serial: int
    spec: Pod
    role: str
    principal: str
    policy: str
    submitted_at: int
    submission: int
    shape: Shape
    counts: dict[str, int]
    """By state, for all pods of its principal and role."""
    pods: int = 0


@dataclass(slots=True, eq=False)
class Verdicts:
    """What slow predicates have said about one pod."""

    approved: set[str]
    vetoes: Mapping[str, str]
    """Reasons by node. Pods may share one mapping, so it is replaced and never changed."""
    stamp: int = 0
    failures: int = 0
    retry: Timer | None = None


@dataclass(slots=True, eq=False)
class PodRecord:
    serial: int
    id: str
    template: Template
    state: PodState = "pending"
    line: "Line | None" = None
    verdicts: Verdicts | None = None
    binding: Binding | None = None
    task: Task | None = None
    node: str | None = None
    gpus: tuple[int, ...] = ()
    bound_at: int | None = None
    running_at: int | None = None
    ended_at: int | None = None
    deleting: bool = False
    message: str = ""

    @property
    def name(self) -> str:
        return self.id.partition("/")[2]

    def spec(self) -> Pod:
        return replace(self.template.spec, name=self.name, replicas=None)

    def stored(self) -> StoredPod:
        times = self.bound_at, self.running_at, self.ended_at
        where = self.node, self.gpus
        return StoredPod(
            self.template.serial, self.name, self.state, *where, *times, self.deleting, self.message
        )

    def view(self) -> PodView:
        template, spec = self.template, self.template.spec
        return PodView(
            self.serial, self.id, template.role, self.state, spec.resources, spec.priority, template.policy,
            spec.gang, self.node, self.gpus, to_seconds(template.submitted_at), _seconds(self.bound_at),
            _seconds(self.running_at), _seconds(self.ended_at), self.message,
        )  # fmt: skip


def _seconds(nanos: int | None) -> float | None:
    return None if nanos is None else to_seconds(nanos)
