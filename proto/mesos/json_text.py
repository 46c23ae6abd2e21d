"""JSON text, read within the limits."""

import json
from typing import Any

import msgspec
from msgspec import Raw

from apportion.proto import limits
from apportion.proto.errors import Refusal

_MOST_VALUES = 20 * limits.LIST_ITEMS
_BYTES_AT_ONCE = 2**18
_outermost = msgspec.json.Decoder(list[Raw] | dict[str, Raw] | str | int | float | bool | None).decode


class Infinite(float):
    """An infinity, which Mesos' JSON spells as a string."""


encode = msgspec.json.Encoder(enc_hook=json.dumps).encode


def decode(body: bytes) -> Any:
    # Counted on the bytes, because building millions of tiny values would hold up everyone else.
    containers, commas = body.count(b"{") + body.count(b"["), body.count(b",")
    if containers + commas > _MOST_VALUES:
        raise Refusal(f"the JSON holds more than the limit of {_MOST_VALUES} values", "limit")
    try:
        document = _in_pieces(body.decode("utf-8-sig"), limits.NESTING)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise Refusal(f"the body is not valid JSON: {str(error)[:200]}") from None
    if containers > limits.NESTING or commas >= limits.LIST_ITEMS:
        _check_shape(document)
    return document


def _in_pieces(text: str | Raw, levels: int) -> Any:
    """No other thread runs during one call of the decoder."""
    if len(text) <= _BYTES_AT_ONCE:
        return msgspec.json.decode(text)
    value = _outermost(text)
    if not isinstance(value, list | dict):
        return value
    if not levels:
        raise _too_deep()
    if isinstance(value, list):
        return [_in_pieces(item, levels - 1) for item in value]
    return {key: _in_pieces(item, levels - 1) for key, item in value.items()}


def _check_shape(document: Any) -> None:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(limits.NESTING):
        if not level:
            return
        if max(map(len, level)) > limits.LIST_ITEMS:
            raise Refusal(
                f"a JSON list or object has more than the limit of {limits.LIST_ITEMS} items", "limit"
            )
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise _too_deep()


def _too_deep() -> Refusal:
    return Refusal(f"the JSON is nested deeper than the limit of {limits.NESTING}", "limit")


def encode_ascii(document: object) -> bytes:
    """One line of ASCII, as clients that read by lines and count characters need it."""
    text = encode(document)
    return text if text.isascii() else json.dumps(json.loads(text), separators=(",", ":")).encode()
