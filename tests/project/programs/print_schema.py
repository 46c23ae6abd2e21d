"""Prints each message's fields, with the values of those that are enums."""

import json
import typing

import msgspec

from apportion.proto.messages.base import Command, Spec


def subclasses(base):
    for child in base.__subclasses__():
        yield child
        yield from subclasses(child)


def values(annotation):
    arguments = typing.get_args(annotation)
    is_enum = typing.get_origin(annotation) is typing.Literal
    return list(arguments) if is_enum else [value for each in arguments for value in values(each)]


print(
    json.dumps(
        {
            kind.__name__: {
                "sort": "spec"
                if issubclass(kind, Spec)
                else "command"
                if issubclass(kind, Command)
                else "other",
                "fields": {field.name: values(field.type) for field in msgspec.structs.fields(kind)},
            }
            for kind in subclasses(msgspec.Struct)
            if kind.__module__.startswith("apportion.proto.messages")
        }
    )
)
