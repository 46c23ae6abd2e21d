"""What agents say, and what they hear. One connection may carry many agents."""

from typing import Literal

from apportion.proto.messages.base import Command, Event, Spec
from apportion.proto.messages.offers import Attributes
from apportion.proto.messages.tasks import TaskSpec, TaskState
from apportion.proto.resources import Resources

PODS = ""
"""Stands where a framework's id would, for the task of a placed pod. Its task id is `namespace/name`."""

ReportedState = Literal["starting", "running", "killing", "finished", "failed", "killed"]


class Taint(Spec, frozen=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


class AgentSpec(Spec, frozen=True):
    id: str
    resources: Resources
    hostname: str = ""
    """Defaults to the id."""
    attributes: Attributes = {}
    # The rest concerns pods only.
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    max_pods: int | None = None
    images: dict[str, int] = {}
    """The size in bytes of each container image that it has, by name."""
    volume_limits: dict[str, int] = {}
    """How many volumes it can attach, by CSI driver."""
    external: bool = False
    """A node of an external cluster. It takes only that cluster's pods, and goes with its connection."""
    address: str = ""
    """The IP address or name at which its tasks are reached. A simulated agent has none."""


class AgentTask(Spec, frozen=True):
    """A task that an agent runs, or that has ended and has not yet been named in `ForgetTask`."""

    framework_id: str
    role: str
    task: TaskSpec
    state: TaskState = "running"
    # As in the last `TaskReport`, which may not have arrived.
    message: str = ""
    reason: str = ""
    exit_code: int | None = None
    signal: int | None = None


class Registration(Spec, frozen=True):
    agent: AgentSpec
    tasks: tuple[AgentTask, ...] = ()
    returning: bool = False
    """It has registered before, so it takes over from an old connection, where a newcomer is refused."""
    simulated: bool = False
    """It understands `EndTask` and `RegisterAgain`, so a test can script its faults."""
    wants_runs: bool = False
    """Put `apportion/run` on every task, and not only where two runs could be confused."""


class RegisterAgents(Command[None], frozen=True):
    registrations: list[Registration]


class UpdateAgent(Command[None], frozen=True):
    agent: AgentSpec


class UnregisterAgents(Command[None], frozen=True):
    """Leave at once, without waiting for the timeout."""

    agent_ids: list[str]


class TaskReport(Spec, frozen=True):
    agent_id: str
    framework_id: str
    task_id: str
    state: ReportedState
    message: str = ""
    reason: str = ""
    """Mesos' name for it, in lower case and without `REASON_`: `container_limitation_memory`."""
    exit_code: int | None = None
    signal: int | None = None
    run: str = ""
    """The task's `apportion/run` label. If it is given, a report about another run is ignored."""


class ReportTasks(Command[None], frozen=True):
    """Each change of state is reported once. The master queues and repeats it for the framework."""

    reports: list[TaskReport]


class AgentEvent(Event, frozen=True):
    agent_id: str


class RunTask(AgentEvent, frozen=True):
    framework_id: str
    role: str
    task: TaskSpec


class KillTask(AgentEvent, frozen=True, omit_defaults=True):
    framework_id: str
    task_id: str
    grace_seconds: float | None = None
    """In place of the task's own."""
    reason: str = ""
    """Why, if it is not its owner's wish: `agent_draining`, `task_killed_by_operator`."""


class ForgetTask(AgentEvent, frozen=True):
    """Stop the task if it still runs, report nothing more, and leave it out of later registrations."""

    framework_id: str
    task_id: str


class ExecutorMessage(AgentEvent, frozen=True):
    framework_id: str
    executor_id: str
    data: bytes


class AgentRemoved(AgentEvent, frozen=True):
    """The agent is no longer on this connection. It should drop its tasks and not come back by itself."""

    message: str


class EndTask(AgentEvent, frozen=True):
    """To a simulated agent: a test has ended this task. There is no need to report it."""

    ending: TaskReport


class RegisterAgain(AgentEvent, frozen=True):
    """To a simulated agent: its partition has healed, so it should return with its tasks."""
