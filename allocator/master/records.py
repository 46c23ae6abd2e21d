"""What the master knows about each framework, agent and task. Amounts live in the core's books."""

from dataclasses import dataclass, field
from typing import Literal

from apportion.allocator.master.access import Peer
from apportion.allocator.master.timers import Timer
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.frameworks import FrameworkSpec, Update
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.messages.tasks import UNDERWAY, Executor, TaskSpec, TaskState


@dataclass(slots=True, eq=False)
class Framework:
    id: str
    spec: FrameworkSpec
    principal: str
    subscribed_at: int
    peer: Peer | None = None
    tasks: dict[str, "Task"] = field(default_factory=dict)
    """By id, including those whose ending is not yet acknowledged."""
    underway: int = 0
    failover: Timer | None = None


@dataclass(slots=True, eq=False)
class Agent:
    spec: AgentSpec
    info: AgentInfo
    principal: str
    registered_at: int
    peer: Peer | None = None
    deactivated: bool = False
    """By an operator."""
    drain: Literal["", "keep", "remove"] = ""
    tasks: dict[tuple[str, str], "Task"] = field(default_factory=dict)
    """By framework id and task id, including those whose ending is not yet acknowledged."""
    underway: int = 0
    removal: Timer | None = None

    @property
    def id(self) -> str:
        return self.info.id

    @property
    def active(self) -> bool:
        return self.peer is not None and not self.deactivated


@dataclass(slots=True, eq=False)
class Task:
    serial: int
    framework_id: str
    role: str
    agent: Agent
    spec: TaskSpec
    state: TaskState
    launched_at: int
    changed_at: int
    unacknowledged: tuple[Update, ...] = ()
    """Only the first is in flight."""
    resend: Timer | None = None
    kill_reason: str | None = None
    """Set once it is to be killed, so that the order can be repeated when its agent returns."""
    group: list["Task"] | None = None

    @property
    def underway(self) -> bool:
        return self.state in UNDERWAY


@dataclass(slots=True)
class RunningExecutor:
    spec: Executor
    role: str
    tasks: int = 0
