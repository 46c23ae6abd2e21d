"""What commands print: JSON for programs, and tables in which users' text stays text."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated

import msgspec
from cyclopts import Parameter

from apportion.bench.tables import align
from apportion.proto.codec import to_json
from apportion.proto.errors import printable

JsonFlag = Annotated[bool, Parameter(negative="", show_default=False, help="Print JSON.")]

_FIRST_NAMES = {"cpus": 0, "gpus": 1, "mem": 2, "disk": 3}
_SIZE_UNITS = ("MiB", "GiB", "TiB", "PiB")


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(to_json(value), indent=2) + b"\n")
    sys.stdout.flush()


def warn(*warnings: str) -> None:
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)


def say(text: str) -> None:
    """A command's own remark, kept apart from what it was asked to print."""
    print(f"apportion: {printable(text)}", file=sys.stderr)


def print_changed(names: Sequence[str], kind: str, change: str, as_json: bool) -> None:
    """As kubectl does: `node/gpu-1 cordoned`."""
    if as_json:
        print_json({change.replace(" ", "_"): list(names)})
    else:
        print("\n".join(printable(f"{kind}/{name} {change}") for name in names), flush=True)


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[str] = ()
) -> None:
    """One line a row and nothing cut short, so that it can be piped. `right` names right-aligned columns."""
    lines = [[header.upper() for header in headers], *([printable(cell) for cell in row] for row in rows)]
    for cells in align(lines, [header in right for header in headers]):
        print("  ".join(cells).rstrip())


def number(value: float) -> str:
    return f"{value:.3f}".rstrip("0").rstrip(".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    return f"{share:.1%}"


def span(seconds: float) -> str:
    """In its largest unit that counts at least two: `45s`, `3h`."""
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def amounts(values: Mapping[str, float]) -> str:
    """For people: `cpus 12, mem 1.5 GiB`."""
    names = sorted(values, key=lambda name: (_FIRST_NAMES.get(name, len(_FIRST_NAMES)), name))
    return ", ".join(f"{name} {amount(name, values[name])}" for name in names) or "-"


def amount(name: str, value: float) -> str:
    if name not in ("mem", "disk") or not value:
        return number(value)
    power = 0
    while value >= 1024 and power + 1 < len(_SIZE_UNITS):
        value, power = value / 1024, power + 1
    return f"{number(round(value, 2) if power else value)} {_SIZE_UNITS[power]}"
