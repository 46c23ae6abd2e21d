"""Which column of a table holds which field, and in what unit."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from apportion.proto.errors import Refusal, quote

Units = Mapping[str, float]
"""The worth of each unit, by its name in lower case."""

CPU_UNITS: Units = {"": 1000, "cores": 1000, "m": 1}
"""In thousandths."""
GPU_UNITS: Units = {"": 1000, "m": 1}
BYTE_UNITS: Units = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtp", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
"""As in Kubernetes, where G is 10^9 and Gi is 2^30. A bare number could be anything, so it has no worth."""
TIME_UNITS: Units = {"": 1, "ns": 1e-9, "us": 1e-6, "ms": 1e-3} | {
    name: seconds
    for seconds, names in (
        (1, "s sec second seconds"),
        (60, "m min minute minutes"),
        (3600, "h hour hours"),
        (86_400, "d day days"),
    )
    for name in names.split()
}


class Column(NamedTuple):
    header: str
    unit: str = ""
    """That of a bare number."""
    whole: bool = False
    """Whether a bare number is an integer, so that `1,500` cannot be one and a half."""
    mapped: bool = False
    """Whether the user named it, so that it must be there."""


Layout = Mapping[str, Sequence[Column]]
"""For each field, the columns that may hold it. The first that a table has is read."""


def columns(*headers: str) -> tuple[Column, ...]:
    return tuple(map(Column, headers))


def remap(layout: Layout, mappings: Iterable[str]) -> Layout:
    """Apply a user's `FIELD=HEADER` or `FIELD=HEADER:UNIT`. `FIELD=` says that no column holds the field."""
    chosen: dict[str, Sequence[Column]] = {}
    for mapping in mappings:
        name, equals, header = (part.strip() for part in mapping.partition("="))
        usual = (field for field, its in layout.items() if key(name) in (key(each.header) for each in its))
        field = key(name) if key(name) in layout else next(usual, None)
        if not equals or field is None:
            raise Refusal(f"{quote(mapping)} is not FIELD=HEADER, with a field among {', '.join(layout)}")
        if field in chosen:
            raise Refusal(f"the field {field} is mapped twice")
        stem, colon, unit = header.rpartition(":")
        if not colon:  # `cpu_milli=CPU` keeps the unit that its name gives.
            stem, unit = header, next((each.unit for each in layout[field] if each.header == key(name)), "")
        chosen[field] = (Column(stem, unit.strip().casefold(), mapped=True),) if header else ()
    taken = {key(each.header) for its in chosen.values() for each in its}
    rest = {field: [each for each in its if key(each.header) not in taken] for field, its in layout.items()}
    return rest | chosen


def key(header: str) -> str:
    """What a header is compared by: letter case, spaces and hyphens do not matter."""
    return "_".join(header.casefold().replace("-", " ").strip("\ufeff# ").split())
