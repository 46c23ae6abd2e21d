"""Resources in each of Mesos' formats.

Clusters have many agents and tasks of few shapes, so small bundles are translated once and remembered.
What is written here is therefore shared: never change it.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Literal, TypeVar

import msgspec

from apportion.proto.errors import Refusal
from apportion.proto.mesos.fields import Fields, as_list
from apportion.proto.mesos.json_text import encode
from apportion.proto.mesos.values import Json
from apportion.proto.names import DEFAULT_ROLE
from apportion.proto.resources import Ranges, Resources
from apportion.proto.resources.amounts import to_value
from apportion.proto.resources.resources import count_items

Format = Literal["old", "refined", "both"]
"""`role` and `reservation`; `reservations`; or, for operators, all that fits."""

_Argument = TypeVar("_Argument")
_Written = TypeVar("_Written")
_REMEMBERED = 4096
_SMALL_BYTES = 2048
_SMALL_ITEMS = 32
_REPEATED = frozenset(("range", "item", "reservations"))
ALWAYS_SUMMED = dict.fromkeys(("cpus", "disk", "gpus", "mem"), 0.0)


def read_resources(owner: Fields, name: str = "resources") -> Resources:
    objects = owner.repeated(name)
    text = encode(objects)
    try:
        return _read_repeated(text) if len(text) <= _SMALL_BYTES else Resources.parse(_tidied(objects))
    except Refusal as refusal:
        raise Refusal(f"{owner.place_of(name)}: {str(refusal)[:500]}", refusal.code) from None


@lru_cache(_REMEMBERED)
def _read_repeated(text: bytes) -> Resources:
    return Resources.parse(_tidied(msgspec.json.decode(text)))


def _tidied(value: Any, name: str = "") -> Any:
    """Without nulls, and with a list wherever one is due."""
    if isinstance(value, list):
        return [_tidied(item) for item in value if item is not None]
    if not isinstance(value, dict):
        return value
    return {
        key: _tidied(as_list(inner) if key in _REPEATED or key == name == "labels" else inner, key)
        for key, inner in value.items()
        if inner is not None
    }


def write_resources(
    resources: Resources, format: Format = "both", allocated_to: str | None = None
) -> list[Json]:
    return _written(_objects, resources, (format, allocated_to))


def write_sums(resources: Resources) -> Json:
    """One value a name, as the GET endpoints have it: `{"cpus": 4.0, "ports": "[80-80]"}`."""
    return _written(_sums, resources, "all")


def write_total_sums(total: Resources) -> Json:
    """The fields in which the GET endpoints give all that an agent has."""
    return _written(_total_sums, total, None)


def write_by_role(resources: Resources, write: Callable[[Resources], object]) -> Json:
    entries: dict[str, list[Any]] = {}
    for kind, amount in resources.others.items():
        if kind.role:
            entries.setdefault(kind.role, []).append((kind, amount))
    return {role: write(Resources.of(reserved)) for role, reserved in entries.items()}


def write_scalars(amounts: Mapping[str, float]) -> list[Json]:
    return [{"name": name, "type": "SCALAR", "scalar": {"value": value}} for name, value in amounts.items()]


def _written(
    write: Callable[[Resources, _Argument], _Written], resources: Resources, how: _Argument
) -> _Written:
    written: _Written = (
        _remembered(write, resources, how)
        if count_items(resources) <= _SMALL_ITEMS
        else write(resources, how)
    )
    return written


@lru_cache(_REMEMBERED)
def _remembered(write: Callable[[Resources, Any], object], resources: Resources, how: Any) -> Any:
    return write(resources, how)


def _objects(resources: Resources, how: tuple[Format, str | None]) -> list[Json]:
    format, allocated_to = how
    objects = resources.to_objects()
    for resource in objects:
        stack = resource.get("reservations", ())
        if format != "refined" and len(stack) <= 1:
            resource["role"] = stack[0]["role"] if stack else DEFAULT_ROLE
            if stack and stack[0]["type"] == "DYNAMIC":
                resource["reservation"] = {
                    key: stack[0][key] for key in ("principal", "labels") if key in stack[0]
                }
            if format == "old":
                resource.pop("reservations", None)
        if volume := resource.get("disk", {}).get("volume"):  # Mesos requires both of its fields.
            volume.setdefault("container_path", "")
            volume["mode"] = "RO" if volume.get("mode") == "RO" else "RW"
        if allocated_to is not None:
            resource["allocation_info"] = {"role": allocated_to}
    return objects


def _total_sums(total: Resources, _: None) -> Json:
    return {
        "resources": write_sums(total),
        "reserved_resources": write_by_role(total, write_sums),
        "unreserved_resources": _sums(total, "unreserved"),
    }


def _sums(resources: Resources, part: str) -> Json:
    sums: dict[tuple[str, bool], Any] = {}
    for kind, amount in resources.entries():
        if part == "all" or not kind.reservations:
            key = kind.name, kind.revocable
            if key in sums:
                amount = sums[key] + amount if isinstance(amount, int) else sums[key] | amount
            sums[key] = amount
    return ALWAYS_SUMMED | {
        name + "_revocable" * revocable: _sum_value(name, amount)
        for (name, revocable), amount in sums.items()
    }


def _sum_value(name: str, amount: int | Ranges | frozenset[str]) -> Any:
    if isinstance(amount, int):
        return to_value(name, amount)
    return (
        str(amount).replace(",", ", ") if isinstance(amount, Ranges) else f"{{{', '.join(sorted(amount))}}}"
    )
