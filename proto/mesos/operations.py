"""An offer's operations, and the tasks in them."""

import shlex
from collections.abc import Callable

from msgspec.structs import replace

from apportion.proto.errors import Refusal, quote
from apportion.proto.mesos.errors import NotServed
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.resources import read_resources
from apportion.proto.mesos.values import read_labels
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
from apportion.proto.messages.tasks import Executor, TaskSpec
from apportion.proto.resources import NOTHING, Resources

_CONVERSIONS: dict[str, tuple[Callable[[Resources], Conversion], str]] = {
    "RESERVE": (Reserve, "resources"),
    "UNRESERVE": (Unreserve, "resources"),
    "CREATE": (CreateVolumes, "volumes"),
    "DESTROY": (DestroyVolumes, "volumes"),
}
_NOT_SERVED = frozenset(("GROW_VOLUME", "SHRINK_VOLUME", "CREATE_DISK", "DESTROY_DISK"))


def read_operations(accept: Fields) -> tuple[list[Operation], list[str]]:
    """The operations, and why any others were left out: an invalid one does not stop the rest."""
    operations: list[Operation] = []
    skipped = []
    for operation in accept.messages("operations"):
        kind = _served_type(operation)
        body = operation.message(kind.lower())
        if kind == "LAUNCH":
            operations.append(Launch([_read_task(task) for task in body.messages("task_infos")]))
        elif kind == "LAUNCH_GROUP":
            operations.append(_read_group(body))
        else:
            try:
                operations.append(read_conversion(kind, body))
            except NotServed:
                raise
            except Refusal as refusal:
                skipped.append(str(refusal))
    return operations, skipped


def read_conversion(kind: str, body: Fields) -> Conversion:
    if body.repeated("source"):
        raise NotServed("changing a reservation in place (`source`): unreserve, then reserve")
    conversion, field = _CONVERSIONS[kind]
    return conversion(read_resources(body, field))


def _served_type(operation: Fields) -> str:
    kind = operation.text("type")
    if kind in _NOT_SERVED:
        raise NotServed(f"the operation {kind}")
    if kind not in _CONVERSIONS and kind not in ("LAUNCH", "LAUNCH_GROUP"):
        raise Refusal(f"{operation.place} has the unknown type {quote(kind)}")
    if "id" in operation:
        raise NotServed(f"operation feedback, which {operation.place}.id asks for")
    return kind


def _read_task(task: Fields) -> TaskSpec:
    task_id = task.id("task_id")
    try:
        return TaskSpec(
            task_id=task_id,
            resources=read_resources(task),
            command=_read_command(task.message("command")) if "command" in task else None,
            executor=_read_executor(task.message("executor")) if "executor" in task else None,
            name=task.text("name", ""),
            agent_id=task.id("agent_id") if "agent_id" in task else None,
            labels=read_labels(task) or None,
        )
    except Refusal as refusal:
        return TaskSpec(task_id, NOTHING, defect=str(refusal))


def _read_group(group: Fields) -> LaunchGroup:
    executor = group.message("executor")
    tasks = [_read_task(task) for task in group.message("task_group").messages("tasks")]
    try:
        return LaunchGroup(_read_executor(executor), tasks)
    except Refusal as refusal:
        return LaunchGroup(Executor(""), [replace(task, defect=str(refusal)) for task in tasks])


def _read_executor(executor: Fields) -> Executor:
    command = _read_command(executor.optional("command"))
    return Executor(executor.id("executor_id"), read_resources(executor), command)


def _read_command(command: Fields) -> str:
    value = command.text("value", "")
    if command.flag("shell", default=True) or not value:
        return value
    # Without a shell, `value` is the program, and the first argument is only the name that it runs under.
    return shlex.join((value, *command.texts("arguments")[1:]))
