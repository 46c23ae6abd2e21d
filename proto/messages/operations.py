"""What can be done with offered resources. Operators can do all but launch, on any agent.

A framework that gives a conversion an `id` is told what became of it, by an `OperationUpdate`.
"""

from apportion.proto.messages.base import Spec
from apportion.proto.messages.tasks import Executor, TaskSpec
from apportion.proto.resources import Resources


class Launch(Spec, frozen=True, tag="launch"):
    tasks: list[TaskSpec]


class LaunchGroup(Spec, frozen=True, tag="launch_group"):
    """All of the tasks start or none does, and if one fails or is killed the others are killed."""

    executor: Executor
    tasks: list[TaskSpec]


class Reserve(Spec, frozen=True, tag="reserve"):
    resources: Resources
    """As they are afterwards: each with the new, dynamic reservation last."""
    id: str = ""


class Unreserve(Spec, frozen=True, tag="unreserve"):
    resources: Resources
    """As they are before: each loses its last reservation."""
    id: str = ""


class CreateVolumes(Spec, frozen=True, tag="create"):
    resources: Resources
    """The volumes."""
    id: str = ""


class DestroyVolumes(Spec, frozen=True, tag="destroy"):
    resources: Resources
    """The volumes."""
    id: str = ""


Conversion = Reserve | Unreserve | CreateVolumes | DestroyVolumes
Operation = Launch | LaunchGroup | Conversion
