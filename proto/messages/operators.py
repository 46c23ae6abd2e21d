"""What operators change."""

from apportion.proto.messages.base import Command, Spec
from apportion.proto.messages.offers import Window
from apportion.proto.messages.operations import Conversion


class OperatorCommand(Command[None], frozen=True):
    pass


class SetWeights(OperatorCommand, frozen=True):
    weights: dict[str, float]


class Quota(Spec, frozen=True):
    """Amounts are in CPUs, MiB and so on. A limit of zero is a limit. With neither, the quota is removed."""

    role: str
    guarantees: dict[str, float] = {}
    limits: dict[str, float] = {}


class SetQuotas(OperatorCommand, frozen=True):
    quotas: list[Quota]
    force: bool = False
    """Allow guarantees beyond the cluster, and limits below consumption."""


class Operate(OperatorCommand, frozen=True):
    """Reserve, unreserve, create or destroy on one agent, rescinding the offers that are in the way."""

    agent_id: str
    operation: Conversion


class SetAllowList(OperatorCommand, frozen=True):
    hostnames: list[str] | None
    """Only these are offered. None allows all."""


class Maintenance(Spec, frozen=True):
    hostnames: list[str]
    unavailability: Window


class SetMaintenance(OperatorCommand, frozen=True):
    """Replaces the whole schedule."""

    schedule: list[Maintenance]


class StartMaintenance(OperatorCommand, frozen=True):
    """Take scheduled machines down: their agents are removed, and cannot register."""

    hostnames: list[str]


class StopMaintenance(OperatorCommand, frozen=True):
    """Bring machines that are down back up, and take them off the schedule."""

    hostnames: list[str]


class DeactivateAgent(OperatorCommand, frozen=True):
    agent_id: str


class DrainAgent(OperatorCommand, frozen=True):
    """Deactivate the agent and kill its tasks."""

    agent_id: str
    remove: bool = False
    """Remove it once it is empty."""
    max_grace_seconds: float | None = None
    """The longest grace period that its tasks get."""


class ReactivateAgent(OperatorCommand, frozen=True):
    agent_id: str


class RemoveAgent(OperatorCommand, frozen=True):
    """Remove an agent, reachable or not, with its reservations and volumes."""

    agent_id: str
    forever: bool = False
    """Mark it gone, as Mesos does: its tasks are `gone_by_operator`, and its id may never register again."""


class RemoveFramework(OperatorCommand, frozen=True):
    framework_id: str


class StopTask(OperatorCommand, frozen=True):
    """Kill a framework's task, or the task of a placed pod."""

    task_id: str
    framework_id: str | None = None
    """Needed only if several frameworks have a task with this id. A pod's is the empty string."""
    grace_seconds: float | None = None
