"""Messages to plain data and back. The wire, the store and `--json` share this spelling."""

from collections.abc import Iterator
from functools import cache, reduce
from operator import or_
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct

from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.base import Command, Event
from apportion.proto.resources.resources import Resources, decode_resources

_T = TypeVar("_T")
_S = TypeVar("_S", bound=Struct)
_LONG_TEXT = 10_000

# msgspec writes straight from a message, several times faster. msgpack reads, as it can bound lengths.
to_msgpack = msgspec.msgpack.Encoder(enc_hook=Resources.spelling).encode


def to_plain(message: object) -> Any:
    return msgspec.to_builtins(message, builtin_types=(bytes,), enc_hook=Resources.spelling)


def to_json(message: object) -> bytes:
    return msgspec.json.encode(message, enc_hook=Resources.spelling)


def from_plain(plain: object, expected: type[_T]) -> _T:
    try:
        return msgspec.convert(plain, expected, builtin_types=(bytes,), dec_hook=_read_resources)
    except msgspec.ValidationError as error:
        cause = error.__cause__
        raise Refusal(str(error)[:500], cause.code if isinstance(cause, Refusal) else "invalid") from None


def _read_resources(expected: type, spelling: Any) -> Resources:
    """Not compiled, so that other threads get a turn while a large message is converted."""
    resources = Resources.parse(spelling)
    if isinstance(spelling, str) and len(spelling) > _LONG_TEXT:
        resources.spelling()  # It is kept, for the commit that every answer will wait for.
    return resources


def read_command(plain: dict[str, Any]) -> Command[Any]:
    tag = plain.get("type")
    expected = _by_tag(Command).get(tag) if isinstance(tag, str) else None
    if expected is None:
        raise Refusal(f"unknown message type {quote(tag)}")
    try:
        command: Command[Any] = from_plain(plain, expected)
    except Refusal as refusal:
        raise Refusal(f"invalid {tag}: {refusal}", refusal.code) from None
    return command


def decode_event(body: bytes | bytearray) -> Event | None:
    """From msgpack. None for an event that only a later release knows."""
    try:
        return _event_decoder().decode(body)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        if "`$.type`" in str(error):
            return None
        raise Refusal(f"malformed frame: {str(error)[:500]}") from None


@cache
def _event_decoder() -> "msgspec.msgpack.Decoder[Event]":
    any_event: Any = reduce(or_, leaf_classes(Event))
    return msgspec.msgpack.Decoder(any_event, dec_hook=decode_resources)


@cache
def result_type(command: type[Command[Any]]) -> Any:
    """What the reply to this command carries."""
    bases = (base for ancestor in command.__mro__ for base in vars(ancestor).get("__orig_bases__", ()))
    return next(get_args(base)[0] for base in bases if get_args(base))


@cache
def _by_tag(base: type[_S]) -> dict[str, type[_S]]:
    return {str(leaf.__struct_config__.tag): leaf for leaf in leaf_classes(base)}


def leaf_classes(base: type[_S]) -> Iterator[type[_S]]:
    """The subclasses that have none of their own: those that are sent or written."""
    for child in base.__subclasses__():
        yield from leaf_classes(child) if child.__subclasses__() else (child,)
