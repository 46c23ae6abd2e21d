"""YAML text to plain data, with the spellings of booleans and numbers that kubectl accepts."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import yaml

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.documents.json_text import MOST_CHARACTERS, TOO_DEEP
from apportion.proto.kube.mending import Spelt

MOST_ALIASED_VALUES = 2_000_000
_WORDS: dict[str, Spelt | None] = dict.fromkeys(("", "~", "null", "Null", "NULL")) | {
    spelling: Spelt(spelling, value)
    for value, words in ((True, "y yes on true"), (False, "n no off false"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
    if spelling not in ("true", "false")
}
_UNUSUAL_NUMBER = re.compile(r"\+[0-9.]|-?0[0-9xXoObB]|[-0-9.][0-9.]*+_")
_OCTAL = re.compile(r"[-+]?0[0-7]+")


def read_yaml(chunks: Iterator[str]) -> list[Any]:
    # PyYAML's own loaders recurse without limit, and would turn the label `1.10` into the number 1.1.
    stream, builder, line = _Stream(chunks), _Builder(), 0
    try:
        for event in yaml.parse(stream, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            line = event.start_mark.line + 1 if event.start_mark else line
            if isinstance(event, yaml.ScalarEvent):
                bare = not event.style and event.tag != "tag:yaml.org,2002:str"
                builder.add(_resolve(event.value) if bare else event.value, event.anchor)
            elif isinstance(event, yaml.CollectionStartEvent):
                builder.open(event.anchor)
            elif isinstance(event, yaml.CollectionEndEvent):
                builder.close(mapping=isinstance(event, yaml.MappingEndEvent))
            elif isinstance(event, yaml.AliasEvent):
                builder.repeat(event.anchor)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else max(line, 1)
        excerpt = _excerpt("".join(stream.seen), line)
        raise Refusal(f"line {line}: not valid YAML: {error.problem}{excerpt}") from None
    except Refusal as refusal:
        raise Refusal(f"line {line}: {refusal}", refusal.code) from None
    except (yaml.YAMLError, ValueError) as error:
        raise Refusal(f"not valid YAML: {str(error).splitlines()[0]}") from None
    return builder.items


def _resolve(text: str) -> str | Spelt | None:
    """A scalar without quotes. It stays text wherever JSON would spell it the same."""
    if text in _WORDS:
        return _WORDS[text]
    if len(text) > 64 or not _UNUSUAL_NUMBER.match(text):
        return text
    digits = text.replace("_", "")
    try:
        return Spelt(text, int(digits, 8 if _OCTAL.fullmatch(digits) else 0))
    except ValueError:
        try:
            return Spelt(text, float(digits))
        except ValueError:
            return text


class _Stream:
    """Hands the parser one chunk at a time, so that whoever supplies them sees its progress."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self.seen: list[str] = []
        self._chunks = chunks

    def read(self, _size: int = -1) -> str:
        self.seen.append(next(self._chunks, ""))
        if sum(map(len, self.seen)) > MOST_CHARACTERS:
            problem = f"YAML is limited to {MOST_CHARACTERS // 2**20} MiB; save a larger dump with `-o json`"
            raise Refusal(problem, "limit")
        return self.seen[-1]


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
            raise Refusal(TOO_DEEP, "limit")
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
        if isinstance(key, Spelt):
            key = str(key.value).lower()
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
    return mapping
