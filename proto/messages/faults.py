"""What a test makes go wrong.

These need an operator of the whole cluster. On the real clock, only simulated agents and their tasks can be
scripted.
"""

from apportion.proto.messages.base import Command


class Fault(Command[None], frozen=True):
    pass


class TaskFault(Fault, frozen=True):
    task_id: str
    """A pod's is `namespace/name`, or a name in the namespace `default`."""
    framework_id: str | None = None
    """Needed only if several frameworks have a task with this id."""


class FinishTask(TaskFault, frozen=True):
    message: str = ""
    reason: str = ""


class FailTask(TaskFault, frozen=True):
    message: str = ""
    reason: str = ""
    """Mesos' name for it, with or without `REASON_`: `container_limitation_memory`."""
    exit_code: int | None = None


class HoldUpdates(TaskFault, frozen=True):
    """Keep the agent's updates about a task from its framework. The task may be one that is yet to start."""


class ReleaseUpdates(TaskFault, frozen=True):
    """Send what `HoldUpdates` kept back, in order."""


class RepeatUpdate(TaskFault, frozen=True):
    """Send a task's last update again, with the same `uuid`, even if it has been acknowledged."""


class Partition(Fault, frozen=True):
    """Cut a simulated agent off. Its tasks run on, and it is unreachable after the agent timeout."""

    agent_id: str


class Heal(Fault, frozen=True):
    """End a partition. The agent returns with its tasks."""

    agent_id: str


class LoseAgent(Fault, frozen=True):
    """The agent and its tasks are gone at once, and it never returns."""

    agent_id: str


class DropFramework(Fault, frozen=True):
    """Close the connection that a framework subscribed on. Its failover timeout starts."""

    framework_id: str


class RestartMaster(Fault, frozen=True):
    """Close every other connection, and start again from what a store would hold. The clock goes on."""
