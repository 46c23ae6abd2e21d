"""The rich form: a list of Mesos v1 `Resource` objects."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from apportion.proto.errors import Refusal, quote
from apportion.proto.names import DEFAULT_ROLE
from apportion.proto.resources.amounts import format_amount, grain, parse_amount, to_units, to_value
from apportion.proto.resources.entries import Amount, Entry
from apportion.proto.resources.kinds import Disk, Kind, Reservation
from apportion.proto.resources.ranges import Ranges


class _Scalar(Struct):
    value: float
    exact: str = ""
    """Not Mesos': the text form of an amount with odd bytes, which `value` rounds down."""


class _Range(Struct):
    begin: int
    end: int


class _Ranges(Struct):
    range: list[_Range] = []


class _Set(Struct):
    item: list[str] = []


class _Label(Struct):
    key: str
    value: str = ""


class _Labels(Struct):
    labels: list[_Label] = []


class _Reservation(Struct):
    type: Literal["STATIC", "DYNAMIC"] = "DYNAMIC"
    role: str = ""
    principal: str = ""
    labels: _Labels = msgspec.field(default_factory=_Labels)


class _Persistence(Struct):
    id: str
    principal: str = ""


class _Volume(Struct):
    container_path: str = ""
    mode: str = ""


class _Root(Struct):
    root: str = ""


class _Source(Struct):
    type: Literal["PATH", "MOUNT"]
    path: _Root | None = None
    mount: _Root | None = None


class _Disk(Struct):
    persistence: _Persistence | None = None
    volume: _Volume = msgspec.field(default_factory=_Volume)
    source: _Source | None = None


class _Resource(Struct):
    name: str
    type: Literal["SCALAR", "RANGES", "SET"]
    scalar: _Scalar | None = None
    ranges: _Ranges | None = None
    set: _Set | None = None
    role: str = DEFAULT_ROLE
    reservation: _Reservation | None = None
    reservations: list[_Reservation] = []
    disk: _Disk | None = None
    revocable: dict[str, Any] | None = None
    shared: dict[str, Any] | None = None


def read_objects(objects: object) -> Iterator[Entry]:
    """Reservations may be spelt either way: `reservations`, or the older `role` and `reservation`."""
    try:
        resources = msgspec.convert(objects, list[_Resource], strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(f"invalid resources: {error}") from None
    for resource in resources:
        kind = Kind(
            resource.name,
            resource.type,
            _read_reservations(resource),
            resource.revocable is not None,
            _read_disk(resource.disk),
            resource.shared is not None,
        )
        yield kind, _read_amount(resource)


def _read_amount(resource: _Resource) -> Amount:
    if resource.type == "SCALAR" and resource.scalar:
        name, scalar = resource.name, resource.scalar
        return parse_amount(name, scalar.exact) if scalar.exact else to_units(name, scalar.value)
    if resource.type == "RANGES" and resource.ranges:
        return Ranges.of((span.begin, span.end) for span in resource.ranges.range)
    if resource.type == "SET" and resource.set:
        return frozenset(resource.set.item)
    raise Refusal(f"resource {quote(resource.name)} is a {resource.type} without `{resource.type.lower()}`")


def _read_reservations(resource: _Resource) -> tuple[Reservation, ...]:
    stack = resource.reservations
    if not stack and resource.reservation:
        stack = [msgspec.structs.replace(resource.reservation, type="DYNAMIC", role=resource.role)]
    elif not stack and resource.role != DEFAULT_ROLE:
        stack = [_Reservation("STATIC", resource.role)]
    return tuple(
        Reservation(
            level.role,
            level.type == "DYNAMIC",
            level.principal,
            tuple(sorted((label.key, label.value) for label in level.labels.labels)),
        )
        for level in stack
    )


def _read_disk(info: _Disk | None) -> Disk | None:
    if info is None:
        return None
    disk = Disk()
    if info.source:
        disk = Disk(info.source.type, (info.source.mount or info.source.path or _Root()).root)
    if info.persistence:
        if not info.persistence.id:
            raise Refusal("a persistent volume's id is empty")
        disk = disk._replace(
            volume_id=info.persistence.id,
            principal=info.persistence.principal,
            container_path=info.volume.container_path,
            mode=info.volume.mode,
        )
    return disk if any(disk) else None


def write_object(kind: Kind, amount: Amount, exact: bool) -> dict[str, Any]:
    resource: dict[str, Any] = {"name": kind.name, "type": kind.type}
    if isinstance(amount, int):
        resource["scalar"] = {"value": to_value(kind.name, amount)}
        if exact and amount % grain(kind.name):
            resource["scalar"]["exact"] = format_amount(kind.name, amount)
    elif isinstance(amount, Ranges):
        resource["ranges"] = {"range": [{"begin": first, "end": last} for first, last in amount.pairs()]}
    else:
        resource["set"] = {"item": sorted(amount)}
    if kind.reservations:
        resource["reservations"] = [_write_reservation(level) for level in kind.reservations]
    if kind.disk:
        resource["disk"] = _write_disk(kind.disk)
    if kind.revocable:
        resource["revocable"] = {}
    if kind.shared:
        resource["shared"] = {}
    return resource


def _write_reservation(level: Reservation) -> dict[str, Any]:
    labels = [{"key": key, "value": value} for key, value in level.labels]
    return _filled(
        type="DYNAMIC" if level.dynamic else "STATIC",
        role=level.role,
        principal=level.principal,
        labels=_filled(labels=labels),
    )


def _write_disk(disk: Disk) -> dict[str, Any]:
    return _filled(
        persistence=_filled(id=disk.volume_id, principal=disk.principal),
        volume=_filled(container_path=disk.container_path, mode=disk.mode),
        source=disk.source and {"type": disk.source, disk.source.lower(): _filled(root=disk.root)},
    )


def _filled(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
