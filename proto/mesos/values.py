"""The small messages that calls, events and responses share."""

from collections.abc import Mapping
from typing import Any

from apportion.proto.durations import SECOND, to_nanos
from apportion.proto.mesos.fields import Fields
from apportion.proto.messages.offers import Attributes, Window
from apportion.proto.messages.tasks import TaskState

Json = dict[str, Any]

MESOS_VERSION = "1.11.0"
"""The release whose API is spoken. Clients switch features on by comparing it."""


def tagged(kind: str, **body: object) -> Json:
    """An event or a response: its type, and its body under the same name."""
    return {"type": kind, kind.lower(): body}


def without_empty(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}


def write_id(value: object) -> Json:
    return {"value": str(value)}


def write_time(seconds: float) -> Json:
    return {"nanoseconds": to_nanos(seconds)}


def write_state(state: TaskState) -> str:
    return f"TASK_{state.upper()}"


def read_seconds(owner: Fields, name: str) -> float | None:
    return owner.message(name).number("nanoseconds") / SECOND if name in owner else None


def read_window(unavailability: Fields) -> Window:
    start = unavailability.message("start").number("nanoseconds") / SECOND
    return Window(start, read_seconds(unavailability, "duration"))


def write_window(window: Window) -> Json:
    duration = {} if window.duration is None else {"duration": write_time(window.duration)}
    return {"start": write_time(window.start), **duration}


def read_labels(owner: Fields) -> dict[str, str]:
    return {
        label.text("key"): label.text("value", "") for label in owner.optional("labels").messages("labels")
    }


def write_labels(labels: Mapping[str, str]) -> list[Json]:
    return [{"key": key, "value": value} for key, value in labels.items()]


def read_amounts(owner: Fields, name: str) -> dict[str, float]:
    return {resource: scalar.number("value") for resource, scalar in owner.mapping(name).items()}


def write_amounts(amounts: Mapping[str, float]) -> Json:
    return {name: {"value": value} for name, value in amounts.items()}


def write_attributes(attributes: Attributes) -> list[Json]:
    return [
        {"name": name, "type": "TEXT", "text": {"value": value}}
        if isinstance(value, str)
        else {"name": name, "type": "SCALAR", "scalar": {"value": value}}
        for name, value in attributes.items()
    ]
