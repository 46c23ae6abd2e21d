"""YAML or JSON text to plain data. Numbers stay text, so none is rounded. Null fields are left out."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote

MOST_CHARACTERS = 256 * 2**20
MOST_ALIASED_VALUES = 2_000_000
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_SPACE = re.compile(r"\s*")
_TOO_DEEP = f"nested deeper than the limit of {limits.NESTING} levels"


def read_documents(text: str) -> list[Any]:
    if len(text) > MOST_CHARACTERS:
        raise Refusal(f"longer than the limit of {MOST_CHARACTERS} characters", "limit")
    text = text.removeprefix("\ufeff")
    if not text.lstrip().startswith(("{", "[")):
        return _read_yaml(text)
    try:
        return list(_read_json(text))
    except RecursionError:
        raise Refusal(_TOO_DEEP, "limit") from None
    except json.JSONDecodeError as error:
        try:
            return _read_yaml(text)  # YAML's flow style starts as JSON does.
        except Refusal:
            raise Refusal(f"line {error.lineno}: not valid JSON: {error.msg}") from None


def _read_json(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(object_hook=_without_nulls, parse_float=str, parse_int=str, parse_constant=str)
    position = 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        document, position = decoder.raw_decode(text, space.end())
        yield document


def _without_nulls(mapping: dict[str, Any]) -> dict[str, Any]:
    if None not in mapping.values():
        return mapping
    return {key: value for key, value in mapping.items() if value is not None}


def _read_yaml(text: str) -> list[Any]:
    import yaml

    # PyYAML's own loaders recurse without limit, and would turn the label `1.10` into the number 1.1.
    builder, line = _Builder(), 0
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            line = event.start_mark.line + 1 if event.start_mark else line
            if isinstance(event, yaml.ScalarEvent):
                builder.add(None if not event.style and event.value in _NULLS else event.value, event.anchor)
            elif isinstance(event, yaml.CollectionStartEvent):
                builder.open(event.anchor)
            elif isinstance(event, yaml.CollectionEndEvent):
                builder.close(mapping=isinstance(event, yaml.MappingEndEvent))
            elif isinstance(event, yaml.AliasEvent):
                builder.repeat(event.anchor)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else max(line, 1)
        raise Refusal(f"line {line}: not valid YAML: {error.problem}{_excerpt(text, line)}") from None
    except Refusal as refusal:
        raise Refusal(f"line {line}: {refusal}", refusal.code) from None
    except (yaml.YAMLError, ValueError) as error:
        raise Refusal(f"not valid YAML: {str(error).splitlines()[0]}") from None
    return builder.items


def _excerpt(text: str, line: int) -> str:
    """Quoted, which shows up tabs and no-break spaces."""
    found = next(islice(io.StringIO(text, newline=None), line - 1, None), "").rstrip("\n")
    return f", in {quote(found)}" if found.strip() else ""


class _Builder:
    """Assembles values from the parser's events, counting what aliases would expand to."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self._outer: list[tuple[list[Any], str | None, int]] = []
        self._anchors: dict[str | None, tuple[Any, int]] = {}
        self._values = 0
        self._aliased = 0

    def add(self, value: Any, anchor: str | None, size: int = 1) -> None:
        self.items.append(value)
        self._values += size
        if anchor:
            self._anchors[anchor] = value, size

    def open(self, anchor: str | None) -> None:
        if len(self._outer) == limits.NESTING:
            raise Refusal(_TOO_DEEP, "limit")
        self._outer.append((self.items, anchor, self._values))
        self.items = []

    def close(self, mapping: bool) -> None:
        value = _pair_up(self.items) if mapping else self.items
        self.items, anchor, before = self._outer.pop()
        size, self._values = self._values - before + 1, before
        self.add(value, anchor, size)

    def repeat(self, anchor: str | None) -> None:
        if anchor not in self._anchors:
            raise Refusal(f"the alias {quote(anchor)} has no anchor before it")
        value, size = self._anchors[anchor]
        self._aliased += size
        if self._aliased > MOST_ALIASED_VALUES:
            raise Refusal(f"aliases expand to more than the limit of {MOST_ALIASED_VALUES} values", "limit")
        self.add(value, None, size)


def _pair_up(items: list[Any]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key, str):
            raise Refusal("a key is not text; is this a template that has not been filled in?")
        if key in mapping:
            raise Refusal(f"the key {quote(key)} is given twice above; is a `---` or a `-` missing?")
        mapping[key] = value
    if merged := mapping.pop("<<", None):
        bases = merged if isinstance(merged, list) else [merged]
        if not all(isinstance(base, dict) for base in bases):
            raise Refusal("`<<` merges something that is not a mapping")
        mapping = {key: value for base in [*reversed(bases), mapping] for key, value in base.items()}
    return _without_nulls(mapping)
