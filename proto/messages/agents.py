"""What agents say, and what they hear. One connection may carry many agents."""

from typing import Literal

from apportion.proto.messages.base import Command, Event, Spec
from apportion.proto.messages.offers import Attributes
from apportion.proto.messages.tasks import TaskSpec, TaskState
from apportion.proto.resources import Resources

PODS = ""
"""Stands where a framework's id would, for the task of a placed pod. Its task id is `namespace/name`."""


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


class AgentTask(Spec, frozen=True):
    """A task that an agent runs, or that has ended and has not yet been named in `ForgetTask`."""

    framework_id: str
    role: str
    task: TaskSpec
    state: TaskState = "running"


class Registration(Spec, frozen=True):
    agent: AgentSpec
    tasks: tuple[AgentTask, ...] = ()
    returning: bool = False
    """It has registered before, so it takes over from an old connection, where a newcomer is refused."""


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
    state: Literal["starting", "running", "killing", "finished", "failed", "killed"]
    message: str = ""


class ReportTasks(Command[None], frozen=True):
    """Each change of state is reported once. The master queues and repeats it for the framework."""

    reports: list[TaskReport]


class AgentEvent(Event, frozen=True):
    agent_id: str


class RunTask(AgentEvent, frozen=True):
    framework_id: str
    role: str
    task: TaskSpec


class KillTask(AgentEvent, frozen=True):
    framework_id: str
    task_id: str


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
