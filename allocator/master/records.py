"""What the master knows about each framework, agent and task. Only their owners in `state` change them."""

from typing import Literal

from msgspec import Struct

from apportion.allocator.master.access import Peer
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.frameworks import FrameworkSpec, OperationUpdate, Update
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.messages.tasks import Executor, TaskSpec, TaskState
from apportion.proto.timers import Timer

Drain = Literal["", "keep", "remove"]
TaskKey = tuple[str, str]
"""A framework's id and a task's."""


class Framework(Struct, eq=False):
    id: str
    spec: FrameworkSpec
    principal: str
    subscribed_at: int
    peer: Peer | None = None
    tasks: dict[str, "Task"] = {}
    """By id, including those whose ending is not yet acknowledged."""
    underway: int = 0
    unreachable: dict[str, "Task"] = {}
    operations: dict[str, tuple[OperationUpdate, Timer | None]] = {}
    """Those whose result is not yet acknowledged, each with the timer that sends it again."""
    failover: Timer | None = None
    from_before: bool = False
    unproven: bool = False
    """It subscribed with an id that the master did not know, and may be another's."""
    removed: bool = False
    locked: bool = False

    @property
    def partition_aware(self) -> bool:
        return "PARTITION_AWARE" in self.spec.capabilities


class Agent(Struct, eq=False):
    id: str
    spec: AgentSpec
    info: AgentInfo
    principal: str
    registered_at: int
    peer: Peer | None = None
    simulated: bool = False
    active: bool = False
    """It takes new work: it is connected, has reported its tasks, and is not deactivated."""
    wants_runs: bool = False
    """It asked for them, or has been told to forget a task, whose id may come again."""
    deactivated: bool = False
    """By an operator."""
    drain: Drain = ""
    max_grace_seconds: float | None = None
    """Of its drain."""
    tasks: dict[TaskKey, "Task"] = {}
    """Including those whose ending is not yet acknowledged, or that are unreachable with it."""
    underway: int = 0
    awaited: bool = False
    """The store knows it, and it has not returned since the start. Its frameworks' tasks are unknown."""
    removal: Timer | None = None
    unreachable_at: int | None = None
    removed: bool = False
    locked: bool = False


class Task(Struct, eq=False):
    serial: int
    framework: Framework | None
    """None for a pod's."""
    framework_id: str
    role: str
    agent: Agent
    spec: TaskSpec
    principal: str
    run: str
    """Empty if it was started before runs had identities."""
    state: TaskState
    underway: bool
    launched_at: int
    changed_at: int
    # What came with its last change of state.
    message: str = ""
    reason: str = ""
    exit_code: int | None = None
    signal: int | None = None
    unacknowledged: tuple[Update, ...] = ()
    """Only the first is in flight."""
    last_sent: Update | None = None
    labelled: bool = False
    """Whether its agent was told of its run."""
    resend: Timer | None = None
    kill_reason: str | None = None
    """Set once it is to be killed, so that the order can be repeated when its agent returns."""
    grace_seconds: float | None = None
    group: list["Task"] | None = None


class RunningExecutor(Struct):
    spec: Executor
    role: str
    tasks: int = 0
