"""What Mesos refuses in a task, beyond what our master does. `kept` is its conformed fields."""

import re

from apportion.proto.errors import Refusal, quote
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.values import Json
from apportion.proto.resources import Resources

_ID_LENGTH = 255
_NOT_IN_AN_ID = re.compile(r"[/\\\x00-\x1f\x7f]")
_CHECK_TYPES = ("command", "http", "tcp")


def check_task(task: Fields, kept: Json, resources: Resources, in_group: bool) -> None:
    _check_id(task, "task_id")
    _check_common(task, kept, in_group)
    if "health_check" in kept:
        _check_health_check(task.place_of("health_check"), kept["health_check"])
    if (check := kept.get("check")) is not None:
        _check_check(task.place_of("check"), check, check.get("command", {}).get("command", {}))
    _check_duration(task, "kill_policy.grace_period", kept.get("kill_policy", {}).get("grace_period"))
    _check_duration(task, "max_completion_time", kept.get("max_completion_time"))
    for name, limit in kept.get("limits", {}).items():
        _check_limit(task.place_of("limits"), name, limit["value"], resources)


def check_executor(executor: Fields, kept: Json, in_group: bool) -> None:
    _check_id(executor, "executor_id")
    _check_common(executor, kept, in_group)
    _check_duration(executor, "shutdown_grace_period", kept.get("shutdown_grace_period"))
    if kept.get("type") == "DEFAULT":
        if not in_group:
            raise Refusal(f"{executor.place} is of the type DEFAULT, which only LAUNCH_GROUP takes")
        if "command" in kept:
            raise Refusal(f"{executor.place} is of the type DEFAULT, and so may not have a command")
    elif "command" not in kept and (kept.get("type") == "CUSTOM" or not in_group):
        raise Refusal(f"{executor.place} is a custom executor, and so needs a command")


def _check_id(owner: Fields, name: str) -> None:
    """Mesos makes a directory of it."""
    text, place = owner.id(name), owner.place_of(name)
    if len(text) > _ID_LENGTH:
        raise Refusal(f"{place} is longer than {_ID_LENGTH} characters")
    if text in (".", "..") or _NOT_IN_AN_ID.search(text):
        raise Refusal(f"{place} cannot be `.` or `..`, or hold a slash or control character: {quote(text)}")


def _check_common(owner: Fields, kept: Json, in_group: bool) -> None:
    if "command" in kept:
        _check_environment(owner.place_of("command"), kept["command"])
    if "container" in kept:
        _check_container(owner.place_of("container"), kept["container"], in_group)


def _check_environment(place: str, command: Json) -> None:
    for variable in command.get("environment", {}).get("variables", ()):
        type = variable.get("type", "VALUE")
        if {"value", "secret"} & variable.keys() != {type.lower()}:
            name = quote(variable["name"])
            raise Refusal(f"{place}: the variable {name} needs a value, or the type SECRET and a secret")


def _check_container(place: str, container: Json, in_group: bool) -> None:
    for index, volume in enumerate(container.get("volumes", ())):
        if len({"host_path", "image", "source"} & volume.keys()) != 1:
            raise Refusal(f"{place}.volumes[{index}] needs exactly one of host_path, image and source")
        if "source" in volume and volume["source"].get("type", "").lower() not in volume["source"]:
            raise Refusal(f"{place}.volumes[{index}].source needs a type, and the field that it names")
    if container["type"] != "DOCKER":
        return
    if "docker" not in container:
        raise Refusal(f"{place} is of the type DOCKER, and so needs `docker`")
    if in_group:
        raise Refusal(f"{place} cannot be of the type DOCKER in a task group")
    if any(parameter["key"] == "name" for parameter in container["docker"].get("parameters", ())):
        raise Refusal(f"{place}.docker.parameters may not set `name`")


def _check_health_check(place: str, check: Json) -> None:
    # Frameworks from before Mesos 1.1 give no type.
    if "type" not in check and len(given := check.keys() & {"command", "http"}) == 1:
        check["type"] = given.pop().upper()
    _check_check(place, check, check.get("command", {}))


def _check_check(place: str, check: Json, command: Json) -> None:
    type = check.get("type", "").lower()
    if type not in _CHECK_TYPES or type not in check:
        raise Refusal(f"{place} needs the type COMMAND, HTTP or TCP, and the field that it names")
    if type == "command" and "value" not in command:
        raise Refusal(f"{place}.command has no value")
    _check_environment(f"{place}.command", command)
    http = check.get("http", {})
    if http.get("scheme", "http") not in ("http", "https"):
        raise Refusal(f"{place}.http.scheme must be http or https, not {quote(http['scheme'])}")
    if not http.get("path", "/").startswith("/"):
        raise Refusal(f"{place}.http.path must start with a slash: {quote(http['path'])}")
    for name, seconds in check.items():
        if name.endswith("_seconds") and seconds < 0:
            raise Refusal(f"{place}.{name} cannot be negative")


def _check_duration(owner: Fields, name: str, duration: Json | None) -> None:
    if duration and duration["nanoseconds"] < 0:
        raise Refusal(f"{owner.place_of(name)} cannot be negative")


def _check_limit(place: str, name: str, limit: float, resources: Resources) -> None:
    if name not in ("cpus", "mem"):
        raise Refusal(f"{place} may hold only cpus and mem, not {quote(name)}")
    if not (request := resources.amount(name)):
        raise Refusal(f"{place} limits {name}, which the task does not request")
    if round(limit, 3) < request:
        raise Refusal(f"{place} limits {name} to {limit:g}, which is below the request of {request:g}")
