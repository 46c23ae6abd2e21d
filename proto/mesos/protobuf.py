"""Protobuf, by way of classes that the protobuf library makes from our schema."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.mesos.schema import ENUMS, MESSAGES, Field
from apportion.proto.mesos.values import Json

_Proto = descriptor_pb2.FieldDescriptorProto
_LABELS = {"": _Proto.LABEL_OPTIONAL, "!": _Proto.LABEL_REQUIRED}
_LENGTH_DELIMITED = 2


def decode(body: bytes, type: str) -> Json:
    """Missing fields are left to the translation, which names them alike in both encodings."""
    message = message_class(type, shallow=True)()
    try:
        message.ParseFromString(body)
    except (DecodeError, UnicodeDecodeError):
        raise Refusal("the body is not a valid protobuf message of this API") from None
    return _plain(message)


def encode(document: Json, type: str) -> bytes:
    """A message's fields may be encoded a few at a time, and the results joined."""
    return message_class(type)(**document).SerializePartialToString()


def field_head(field: Field, length: int) -> bytes:
    """What goes before a message of this length, to make it the value of a field."""
    return _varint(field.number << 3 | _LENGTH_DELIMITED) + _varint(length)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _plain(message: Message) -> Json:
    """As `json_format.MessageToDict`, but several times as fast, and within our limits."""
    plain = {}
    for descriptor, value in message.ListFields():
        name, read = _reader(descriptor)
        plain[name] = read(value)
    return plain


@cache
def _reader(descriptor: FieldDescriptor) -> tuple[str, Callable[[Any], object]]:
    assert descriptor.containing_type is not None
    field = next(each for each in MESSAGES[descriptor.containing_type.name] if each.name == descriptor.name)
    words = {number: word for word, number in ENUMS.get(field.type, {}).items()}

    def scalar(value: object) -> object:
        if field.type == "string" and not isinstance(value, str):
            raise Refusal(f"a string in the field `{field.name}` is not UTF-8")
        return value

    read: Callable[[Any], object] = words.get if words else scalar
    if field.type in MESSAGES:
        read = partial(decode, type=field.type) if field.label == "*" else _plain

    def several(values: Any) -> object:
        if len(values) > limits.LIST_ITEMS:
            raise Refusal(f"`{field.name}` has more than the limit of {limits.LIST_ITEMS} items", "limit")
        return list(map(read, values)) if field.label == "*" else _plain_map(field, values)

    return field.name, several if field.label in ("*", "{}") else read


def _plain_map(field: Field, entries: Any) -> Json:
    try:
        return {str.__str__(key): _plain(value) for key, value in entries.items()}
    except (TypeError, UnicodeDecodeError):
        raise Refusal(f"a key in the field `{field.name}` is not UTF-8") from None


@cache
def message_class(name: str, shallow: bool = False) -> type[Message]:
    """A `shallow` one leaves listed messages as bytes: parsing millions in one call stops every thread."""
    return message_factory.GetMessageClass(_pool(shallow).FindMessageTypeByName(name))


@cache
def _pool(shallow: bool) -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="mesos", syntax="proto2")
    for name, numbers in ENUMS.items():
        # Each in a message of its own, because the words of sibling enums would share one scope.
        values = [{"name": word, "number": number} for word, number in numbers.items()]
        file.message_type.add(name=name).enum_type.add(name="Word", value=values)
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for field in fields:
            unparsed = shallow and field.label == "*" and field.type in MESSAGES
            type = "bytes" if unparsed else _add_entry(message, field) or field.type
            message.field.append(_describe(field._replace(type=type)))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def _add_entry(message: descriptor_pb2.DescriptorProto, field: Field) -> str | None:
    """A map is a list of entries, each a key and a value."""
    if field.label != "{}":
        return None
    entry = message.nested_type.add(name=f"{field.name.title().replace('_', '')}Entry")
    entry.options.map_entry = True
    entry.field.extend(map(_describe, (Field(1, "key", "string", ""), Field(2, "value", field.type, ""))))
    return f"{message.name}.{entry.name}"


def _describe(field: Field) -> _Proto:
    described = _Proto(
        name=field.name, number=field.number, label=_LABELS.get(field.label, _Proto.LABEL_REPEATED)
    )
    if field.type.islower():
        described.type = getattr(_Proto, f"TYPE_{field.type.upper()}")
    elif field.type in ENUMS:
        described.type, described.type_name = _Proto.TYPE_ENUM, f".{field.type}.Word"
    else:
        described.type, described.type_name = _Proto.TYPE_MESSAGE, f".{field.type}"
    return described
