"""Putting a leniently spelt message into the one form that the schema gives it."""

import math
from collections.abc import Collection
from typing import Any

from apportion.proto.errors import Refusal, quote
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.json_text import Infinite
from apportion.proto.mesos.schema import ENUMS, MESSAGES, Field
from apportion.proto.mesos.values import Json

_INTEGERS = {"uint32": range(2**32), "int64": range(-(2**63), 2**63)}


def conform(message: Fields, type: str, only: Collection[str] | None = None) -> Json:
    """The fields that the schema knows, with the types that it gives them. Either encoding can write that."""
    conformed: Json = {}
    for field in MESSAGES[type]:
        name = field.name
        if (only is not None and name not in only) or (name not in message and field.label != "!"):
            continue
        if field.label == "{}":
            conformed[name] = {key: conform(each, field.type) for key, each in message.mapping(name).items()}
        elif field.label == "*":
            items = {f"{name}[{index}]": item for index, item in enumerate(message.repeated(name))}
            each = Fields(items, message.place)
            conformed[name] = [_value(each, place, field) for place in items]
        else:
            conformed[name] = _value(message, name, field)
    return {name: value for name, value in conformed.items() if value != []}


def _value(owner: Fields, name: str, field: Field) -> Any:
    if field.type in MESSAGES:
        return conform(owner.message(name), field.type)
    if field.type in _INTEGERS:
        return owner.integer(name, _INTEGERS[field.type])
    if field.type == "double":
        return Infinite(number) if math.isinf(number := owner.number(name)) else number
    if field.type == "bool":
        return owner.flag(name)
    return owner.text(name) if field.type == "string" else _enum(owner, name, ENUMS[field.type])


def _enum(owner: Fields, name: str, numbers: dict[str, int]) -> str:
    given = owner.value(name)
    for word, number in numbers.items():
        if given in (word, number):
            return word
    raise Refusal(f"{owner.place_of(name)} must be one of {', '.join(numbers)}, not {quote(str(given))}")
