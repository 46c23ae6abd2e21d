"""JSON text, and RecordIO's framing of it."""

import json
from typing import Any

import msgspec

from apportion.proto import limits
from apportion.proto.errors import Refusal

_MOST_VALUES = 20 * limits.LIST_ITEMS

encode = msgspec.json.Encoder().encode


def decode(body: bytes) -> Any:
    # Counted on the bytes, because building millions of tiny values would hold up everyone else.
    if sum(map(body.count, (b"{", b"[", b","))) > _MOST_VALUES:
        raise Refusal(f"the JSON holds more than the limit of {_MOST_VALUES} values", "limit")
    try:
        document = msgspec.json.decode(body.decode("utf-8-sig"))
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise Refusal(f"the body is not valid JSON: {str(error)[:200]}") from None
    _check_shape(document)
    return document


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


def record(event: object) -> bytes:
    """One line of ASCII, as clients that read by lines and count characters need it."""
    text = encode(event)
    if not text.isascii():
        text = json.dumps(json.loads(text), separators=(",", ":")).encode()
    return b"%d\n%b" % (len(text), text)
