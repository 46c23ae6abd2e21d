"""JSON text to plain data. A long list is read an item at a time, so a dump may be larger than memory."""

import json
import re
from collections.abc import Iterator
from typing import Any

from apportion.proto import limits
from apportion.proto.errors import Refusal

MOST_CHARACTERS = 256 * 2**20
"""In what has to be held whole: one object in JSON, or a file of YAML."""
TOO_DEEP = f"nested deeper than the limit of {limits.NESTING} levels"

# Numbers stay text, so that none is rounded. The hook is where other threads get a turn.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_hook=lambda each: each)
_USUAL_ITEM = 2**15
_SPACE = re.compile(r"\s*")
_START_OF_LIST = re.compile(r'\[|\{.{0,4096}?"items"\s*:\s*\[', re.DOTALL)
_BRACKETS = bytes.maketrans(b"[]{}", b"()()")
_OTHER_BYTES = bytes(set(range(256)).difference(b'[]{}"'))


class NotJson(Refusal):
    """The text breaks JSON's grammar."""


class JsonReader:
    """Holds a window on the text, which moves on as values are taken from it."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self._text = ""
        self._position = 0
        self._lines_before = 0
        self._ended = False

    def whole_documents(self) -> list[Any]:
        return [self._value(0) for _ in iter(self._next_character, "")]

    def documents(self) -> Iterator[Any]:
        """The items of a list that is longer than the window come as an iterator. Exhaust it first."""
        while self._next_character():
            try:
                yield self._value_in_window(0)
            except json.JSONDecodeError:
                yield self._long_list() or self._value(0)

    def _long_list(self) -> dict[str, Any] | None:
        start = None if self._ended else _START_OF_LIST.match(self._text, self._position)
        if start is None:
            return None
        try:
            fields = {} if start[0] == "[" else _DECODER.decode(start[0] + "]}")
        except (json.JSONDecodeError, RecursionError):
            return None
        self._position = start.end()
        return {"kind": "List"} | fields | {"items": self._items(in_object=bool(fields))}

    def _items(self, in_object: bool) -> Iterator[Any]:
        while self._next_character() != "]":
            if len(self._text) - self._position < _USUAL_ITEM:
                self._extend()  # Running into the window's end is slower.
            yield self._value(1 + in_object)
            if self._next_character() == ",":
                self._position += 1
            elif self._next_character() != "]":
                raise self._refusal("Expecting ',' delimiter", self._position)
        # What is left of the document is checked as if the list had been empty.
        self._move_on('{"items":[' if in_object else "[", "")
        self._value(0)

    def _value(self, depth: int) -> Any:
        while True:
            try:
                return self._value_in_window(depth)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if self._ended or not cut_short:
                    raise self._refusal(error.msg, error.pos) from None
            self._extend()

    def _value_in_window(self, depth: int) -> Any:
        try:
            value, end = _DECODER.raw_decode(self._text, self._position)
        except RecursionError:
            raise Refusal(TOO_DEEP, "limit") from None
        _check_nesting(self._text[self._position : end], limits.NESTING - depth)
        self._position = end
        return value

    def _next_character(self) -> str:
        """After any white space. Empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._position)
            self._position = space.end() if space else self._position
            if self._position < len(self._text) or self._ended:
                return self._text[self._position : self._position + 1]
            self._extend()

    def _extend(self) -> None:
        """At least doubles what is unread, so that a long value is not decoded again and again."""
        unread, more = len(self._text) - self._position, ""
        if unread > MOST_CHARACTERS:
            raise Refusal(f"an object is longer than the limit of {MOST_CHARACTERS // 2**20} MiB", "limit")
        while len(more) <= unread and not self._ended:
            chunk = next(self._chunks, "")
            more, self._ended = more + chunk, not chunk
        if more:
            self._move_on("", more)

    def _move_on(self, before: str, after: str) -> None:
        self._lines_before += self._text.count("\n", 0, self._position)
        self._text, self._position = before + self._text[self._position :] + after, 0

    def _refusal(self, problem: str, position: int) -> NotJson:
        line = self._lines_before + self._text.count("\n", 0, position) + 1
        return NotJson(f"line {line}: not valid JSON: {problem}")


def _check_nesting(text: str, most: int) -> None:
    """On the brackets of valid JSON, which is several times as fast as walking its values."""
    if "\\" in text:
        text = text.replace("\\\\", "").replace('\\"', "")
    marks = text.encode(errors="replace").translate(_BRACKETS, _OTHER_BYTES).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    for _ in range(most):
        if not (brackets := brackets.replace(b"()", b"")):
            return
    raise Refusal(TOO_DEEP, "limit")
