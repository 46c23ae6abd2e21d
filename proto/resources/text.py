"""Mesos' text form: `cpus:24;cpus(eng):4;ports:[31000-32000];slots:{a,b}`."""

import re
from collections.abc import Iterable, Iterator

from apportion.proto.errors import Refusal, quote
from apportion.proto.names import DEFAULT_ROLE
from apportion.proto.resources.amounts import format_amount, parse_amount, to_value
from apportion.proto.resources.entries import Amount, Entry
from apportion.proto.resources.kinds import Kind, Reservation
from apportion.proto.resources.ranges import Ranges

_ITEM = re.compile(r"([^:()]*+)(?:\(([^()]*+)\)\s*+)?:(.*)", re.DOTALL)
_RANGE = re.compile(r"\s*+([0-9]{1,20})\s*+(?:-\s*+([0-9]{1,20})\s*+)?")
_PUNCTUATION = re.compile(r"[\s:;(){},]")


def read_text(text: str) -> Iterator[Entry]:
    for item in filter(str.strip, text.split(";")):
        match = _ITEM.fullmatch(item)
        if match is None:
            raise Refusal(f"resource {quote(item)} is not NAME:AMOUNT or NAME(ROLE):AMOUNT")
        name, role, value = (part.strip() for part in match.groups(DEFAULT_ROLE))
        reservations = () if role == DEFAULT_ROLE else (Reservation(role),)
        if value.startswith("[") and value.endswith("]"):
            yield Kind(name, "RANGES", reservations), _read_ranges(name, value[1:-1])
        elif value.startswith("{") and value.endswith("}"):
            members = frozenset(filter(None, map(str.strip, value[1:-1].split(","))))
            yield Kind(name, "SET", reservations), members
        else:
            yield Kind(name, "SCALAR", reservations), parse_amount(name, value)


def read_quota_amounts(text: str) -> dict[str, float]:
    """Plain scalars only. Unlike in a bundle a zero is kept, because a limit of zero is a limit."""
    amounts: dict[str, float] = {}
    for kind, amount in read_text(text):
        if not (kind.plain and isinstance(amount, int)):
            raise Refusal(f"{quote(write_text([(kind, amount)]))} is not a plain amount, such as cpus:4")
        if kind.name in amounts:
            raise Refusal(f"{quote(kind.name)} is given twice")
        amounts[kind.name] = to_value(kind.name, amount)
    return amounts


def _read_ranges(name: str, text: str) -> Ranges:
    pairs = []
    for part in filter(str.strip, text.split(",")):
        match = _RANGE.fullmatch(part)
        if match is None:
            raise Refusal(f"range {quote(part)} of {name} is not FIRST-LAST")
        pairs.append((int(match[1]), int(match[2] or match[1])))
    return Ranges.of(pairs)


def fits_text(kind: Kind, amount: Amount) -> bool:
    """Whether the text form keeps everything about this entry."""
    if kind.revocable or kind.disk:
        return False
    if kind.role and (kind.reservations != (Reservation(kind.role),) or _PUNCTUATION.search(kind.role)):
        return False
    return not (isinstance(amount, frozenset) and any(map(_PUNCTUATION.search, amount)))


def write_text(entries: Iterable[Entry]) -> str:
    """Entries that do not fit the text form gain marks for people, which `read_text` refuses."""
    return ";".join(sorted(f"{_label(kind)}:{_value(kind, amount)}" for kind, amount in entries))


def _label(kind: Kind) -> str:
    label = f"{kind.name}({kind.role})" if kind.role else kind.name
    if kind.reservations and kind.reservations[-1].dynamic:
        label += "[dynamic]"
    if kind.disk and kind.disk.source:
        label += f"[{kind.disk.source} {kind.disk.root}]"
    if kind.volume_id:
        label += f"[{'shared ' * kind.shared}volume {kind.volume_id}]"
    return label + "[revocable]" * kind.revocable


def _value(kind: Kind, amount: Amount) -> str:
    if isinstance(amount, int):
        return format_amount(kind.name, amount)
    return str(amount) if isinstance(amount, Ranges) else "{" + ",".join(sorted(amount)) + "}"
