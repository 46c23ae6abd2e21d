"""The part of Mesos' protobuf schema that is served, in a table.

An entry is `Name: field, field, ...`, and goes on over indented lines. A message's field is
`number name type`, where the type may end in `!` (required), `*` (repeated) or `{}` (a map from strings).
An enum's is `number NAME`. Type names never travel, so messages of one shape share an entry, such as `Id`.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from apportion.proto.mesos.schema import common, operator, scheduler


class Field(NamedTuple):
    """One field of a message."""

    number: int
    name: str
    type: str
    label: str
    """`!`, `*`, `{}`, or empty for an optional field."""


def _entries(*tables: str) -> Iterator[tuple[str, list[list[str]]]]:
    for entry in re.split(r"\n(?=\w)", "".join(tables).strip()):
        name, _, members = entry.partition(":")
        yield name, [member.split() for member in members.split(",") if member.strip()]


def _field(number: str, name: str, labelled: str) -> Field:
    type = labelled.rstrip("!*{}")
    return Field(int(number), name, type, labelled.removeprefix(type))


MESSAGES = {
    name: [_field(*member) for member in members]
    for name, members in _entries(common.MESSAGES, scheduler.MESSAGES, operator.MESSAGES)
}
ENUMS = {
    name: {word: int(number) for number, word in members}
    for name, members in _entries(common.ENUMS, scheduler.ENUMS, operator.ENUMS)
}
