"""How an operator follows the cluster as it changes."""

from apportion.proto.messages.base import Command, Event
from apportion.proto.messages.queries import AgentView, FrameworkView, TaskView


class WatchCluster(Command[None], frozen=True):
    """From now on, send a `Change` for each task, agent and framework that changes."""

    stop: bool = False


class Change(Event, frozen=True):
    pass


class TaskAdded(Change, frozen=True):
    task: TaskView


class TaskUpdated(Change, frozen=True):
    task: TaskView


class AgentAdded(Change, frozen=True):
    agent: AgentView


class AgentDropped(Change, frozen=True):
    """It was removed, or became unreachable."""

    agent_id: str


class FrameworkAdded(Change, frozen=True):
    framework: FrameworkView


class FrameworkUpdated(Change, frozen=True):
    """Its spec changed, or it lost or regained its connection."""

    framework: FrameworkView


class FrameworkDropped(Change, frozen=True):
    framework: FrameworkView
