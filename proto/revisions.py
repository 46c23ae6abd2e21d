"""What a client of an earlier revision of the messages may be sent.

Such a client refuses a spec with a field that it does not know, and a value of an enum that it does not
know. New fields of events and views do no harm, and a new type of event goes only to those who ask for it.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from msgspec import NODEFAULT, Struct
from msgspec.structs import fields, replace

from apportion.proto.messages import agents, frameworks, operations, pod_specs, tasks
from apportion.proto.messages.base import Event
from apportion.proto.messages.session import REVISION

_E = TypeVar("_E", bound=Event)

# New fields go last, so the last that revision 1 had says which are new.
LAST_FIELD: dict[type[Struct], str] = {
    agents.AgentSpec: "max_pods",
    agents.AgentTask: "state",
    agents.Registration: "returning",
    agents.TaskReport: "message",
    operations.CreateVolumes: "resources",
    operations.DestroyVolumes: "resources",
    operations.Reserve: "resources",
    operations.Unreserve: "resources",
    pod_specs.Pod: "annotations",
    pod_specs.StorageClass: "default",
    pod_specs.Volume: "available",
    tasks.Executor: "command",
    tasks.TaskSpec: "defect",
}
OLDER_VALUES = {("state", "gone_by_operator"): "gone", ("reason", "dropped"): "failed_over"}
"""By field and value: the nearest that revision 1 had."""


def translator(understands: int) -> Callable[[_E], _E] | None:
    """None for a client that is up to date."""
    return _for_revision_1 if understands < REVISION else None


def _for_revision_1(value: Any) -> Any:
    if type(value) is frameworks.Offers:  # The bulk of the traffic, and nothing in it is new.
        return value
    if isinstance(value, Struct):
        changes = dict(_defaults_of_new_fields(type(value)))
        for name in value.__struct_fields__:
            part = None if name in changes else getattr(value, name)
            if isinstance(part, Struct | list | tuple | dict):
                changes[name] = _for_revision_1(part)
            elif isinstance(part, str) and (name, part) in OLDER_VALUES:
                changes[name] = OLDER_VALUES[name, part]
        return replace(value, **changes) if changes else value
    if isinstance(value, dict):
        return {key: _for_revision_1(part) for key, part in value.items()} if value else value
    return [_for_revision_1(part) for part in value] if isinstance(value, list | tuple) and value else value


@cache
def _defaults_of_new_fields(kind: type[Struct]) -> dict[str, object]:
    """A spec's defaults are not sent."""
    if kind not in LAST_FIELD:
        return {}
    new = fields(kind)[kind.__struct_fields__.index(LAST_FIELD[kind]) + 1 :]
    return {each.name: {} if each.default is NODEFAULT else each.default for each in new}  # Or an empty map.
