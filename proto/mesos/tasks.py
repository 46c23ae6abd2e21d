"""TaskInfo and ExecutorInfo. What Apportion does not act on is kept as JSON, to be shown back."""

import shlex
from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.mesos import task_checks
from apportion.proto.mesos.conforming import conform
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.json_text import decode, encode
from apportion.proto.mesos.resources import read_resources
from apportion.proto.mesos.values import Json, read_labels, read_seconds
from apportion.proto.messages.operations import LaunchGroup
from apportion.proto.messages.tasks import Executor, TaskSpec
from apportion.proto.resources import NOTHING

_KEPT = {
    "TaskInfo": frozenset((
        "command", "container", "health_check", "check", "kill_policy", "discovery", "max_completion_time",
        "limits",
    )),
    "ExecutorInfo": frozenset((
        "command", "container", "type", "name", "discovery", "shutdown_grace_period", "labels",
    )),
}  # fmt: skip


def read_task(task: Fields, in_group: bool = False) -> TaskSpec:
    """An invalid task has a `defect`, so that the others of its call still launch."""
    task_id = task.id("task_id")
    try:
        return _read_valid_task(task_id, task, in_group)
    except Refusal as refusal:
        return TaskSpec(task_id, NOTHING, defect=str(refusal))


def read_group(group: Fields) -> LaunchGroup:
    executor = group.message("executor")
    tasks = [read_task(task, in_group=True) for task in group.message("task_group").messages("tasks")]
    try:
        return LaunchGroup(_read_executor(executor, in_group=True), tasks)
    except Refusal as refusal:
        return LaunchGroup(Executor(""), [replace(task, defect=str(refusal)) for task in tasks])


def kept_fields(spec: TaskSpec | Executor) -> Json:
    """Its command, container, checks and so on, as it was launched with them."""
    command = {"command": {"value": spec.command}} if spec.command else {}
    if not spec.mesos:
        return command
    return command | _read_kept(spec.mesos, "TaskInfo" if isinstance(spec, TaskSpec) else "ExecutorInfo")


def _read_valid_task(task_id: str, task: Fields, in_group: bool) -> TaskSpec:
    resources, kept = read_resources(task), conform(task, "TaskInfo", _KEPT["TaskInfo"])
    task_checks.check_task(task, kept, resources, in_group)
    command = kept.get("command", {})
    program, argv = "", ()
    if not command.get("shell", True) and (program := command.get("value", "")):
        argv = tuple(command.get("arguments", [program]))
    variables = command.get("environment", {}).get("variables", ())
    return TaskSpec(
        task_id=task_id,
        resources=resources,
        command=_command_line(command) if "command" in kept else None,
        executor=_read_executor(task.message("executor"), in_group) if "executor" in task else None,
        name=task.text("name"),
        agent_id=task.id("agent_id") if "agent_id" in task else None,
        labels=read_labels(task) or None,
        argv=argv,
        program=program,
        env={each["name"]: each["value"] for each in variables if "value" in each} or None,
        needs=tuple(_needs(command, kept.get("container", {}))),
        grace_seconds=_bounded(read_seconds(task.optional("kill_policy"), "grace_period")),
        max_runtime=_bounded(read_seconds(task, "max_completion_time")),
        mesos=_write_kept(kept),
    )


def _read_executor(executor: Fields, in_group: bool) -> Executor:
    kept = conform(executor, "ExecutorInfo", _KEPT["ExecutorInfo"])
    task_checks.check_executor(executor, kept, in_group)
    command = _command_line(kept.get("command", {}))
    return Executor(executor.id("executor_id"), read_resources(executor), command, _write_kept(kept))


def _command_line(command: Json) -> str:
    value: str = command.get("value", "")
    if command.get("shell", True) or not value:
        return value
    # Without a shell, `value` is the program, and the first argument is only the name that it runs under.
    return shlex.join((value, *command.get("arguments", ())[1:]))


def _needs(command: Json, container: Json) -> Iterator[str]:
    """What a plain process cannot give."""
    image = container.get("mesos", {}).get("image", {})
    if name := container.get("docker", {}).get("image"):
        yield f"the image {name}"
    elif named := image.get("docker") or image.get("appc"):
        yield f"the image {named['name']}"
    if "volumes" in container:
        yield "volumes"
    if any("name" in network for network in container.get("network_infos", ())):
        yield "a network of its own"
    if "uris" in command:
        yield "URIs"
    if any("secret" in variable for variable in command.get("environment", {}).get("variables", ())):
        yield "secrets"


def _bounded(seconds: float | None) -> float | None:
    return seconds and min(seconds, limits.SECONDS)


def _write_kept(kept: Json) -> str:
    """A plain shell command, which most tasks are, is in the spec already."""
    if kept.get("command", {}).keys() == {"value"}:
        kept = {name: value for name, value in kept.items() if name != "command"}
    return encode(kept).decode() if kept else ""


@lru_cache(256)
def _read_kept(text: str, type: str) -> Json:
    try:
        return conform(Fields(decode(text.encode())), type, _KEPT[type])
    except Refusal:
        return {}  # A client of the wire may put any text there.
