"""An offer's operations."""

from collections.abc import Callable

from msgspec.structs import replace

from apportion.proto.errors import Refusal, quote
from apportion.proto.mesos.errors import NotServed
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.resources import read_resources
from apportion.proto.mesos.tasks import read_group, read_task
from apportion.proto.messages.frameworks import OperationFailed, OperationUpdate
from apportion.proto.messages.operations import (
    Conversion,
    CreateVolumes,
    DestroyVolumes,
    Launch,
    LaunchGroup,
    Operation,
    Reserve,
    Unreserve,
)
from apportion.proto.resources import Resources

Skipped = OperationFailed | OperationUpdate

_CONVERSIONS: dict[str, tuple[Callable[[Resources, str], Conversion], str]] = {
    "RESERVE": (Reserve, "resources"),
    "UNRESERVE": (Unreserve, "resources"),
    "CREATE": (CreateVolumes, "volumes"),
    "DESTROY": (DestroyVolumes, "volumes"),
}
_NOT_SERVED = frozenset(("GROW_VOLUME", "SHRINK_VOLUME", "CREATE_DISK", "DESTROY_DISK"))


def read_operations(framework_id: str, accept: Fields) -> tuple[list[Operation], list[Skipped]]:
    """The operations, and an event for each that was left out: an invalid one does not stop the rest."""
    operations: list[Operation] = []
    skipped: list[Skipped] = []
    for index, operation in enumerate(accept.messages("operations")):
        kind = _served_type(operation)
        if kind not in _CONVERSIONS:
            operations.append(_read_launch(kind, operation))
            continue
        body, operation_id = operation.message(kind.lower()), operation.optional("id").text("value", "")
        try:
            operations.append(read_conversion(kind, body, operation_id))
        except NotServed:
            raise
        except Refusal as refusal:
            skipped.append(
                OperationUpdate(framework_id, operation_id, "error", message=str(refusal))
                if operation_id
                else OperationFailed(framework_id, index, str(refusal))
            )
    return operations, skipped


def read_conversion(kind: str, body: Fields, operation_id: str = "") -> Conversion:
    if body.repeated("source"):
        raise NotServed("changing a reservation in place (`source`): unreserve, then reserve")
    conversion, field = _CONVERSIONS[kind]
    return conversion(read_resources(body, field), operation_id)


def _served_type(operation: Fields) -> str:
    kind = operation.text("type")
    if kind in _NOT_SERVED:
        raise NotServed(f"the operation {kind}")
    if kind not in _CONVERSIONS and kind not in ("LAUNCH", "LAUNCH_GROUP"):
        raise Refusal(f"{operation.place} has the unknown type {quote(kind)}")
    return kind


def _read_launch(kind: str, operation: Fields) -> Launch | LaunchGroup:
    body = operation.message(kind.lower())
    launch = (
        Launch(list(map(read_task, body.messages("task_infos")))) if kind == "LAUNCH" else read_group(body)
    )
    if "id" not in operation:
        return launch
    defect = f"{operation.place_of('id')} asks for feedback, which for a launch is its tasks' updates"
    return replace(launch, tasks=[replace(task, defect=defect) for task in launch.tasks])
