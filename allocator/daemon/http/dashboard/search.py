"""What the words in a search box mean. `static/search.js` gives them the same meaning."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from apportion.proto.errors import Refusal

STATE = ":"
"""No key that is typed can be this."""
_MOST_WORDS = 32
_WORD = re.compile(r'(?:"(?:\\.|[^"\\])*"|\S)+')
_QUOTING = re.compile(r'\\(["\\])|"')
_PAIR = re.compile(r"([^:=]+)[:=](.*)")


class Term(NamedTuple):
    """One word. A state and a `key:value` match exactly, and anything else matches a part of a name."""

    key: str
    """`STATE` for a state, and empty for a part of a name."""
    value: str
    needles: tuple[str, ...]

    def is_in(self, text: str) -> bool:
        return any(needle in text for needle in self.needles)


def read_terms(words: str, states: Collection[str]) -> list[Term]:
    found = _WORD.findall(words)
    if len(found) > _MOST_WORDS:
        raise Refusal(f"a search has the limit of {_MOST_WORDS} words", "limit")
    return [_read_term(_QUOTING.sub(r"\1", word), states) for word in found]


def searchable(states: Iterable[str], names: Iterable[str], pairs: Iterable[tuple[str, object]] = ()) -> str:
    """The text in which terms are looked for: one fact to a line."""
    lines = (*(f"\t{state}" for state in states), *names, *(f"{key}:{value}" for key, value in pairs))
    return "\n".join(("", *lines, "")).lower()


def role_pairs(role: str) -> list[tuple[str, str]]:
    """`role:eng` finds what is in `eng/web` too."""
    parts = role.split("/")
    return [("role", "/".join(parts[: depth + 1])) for depth in range(len(parts))]


def _read_term(word: str, states: Collection[str]) -> Term:
    lower = word.lower()
    if (state := lower.removeprefix("state:")) in states:
        return Term(STATE, state, (f"\n\t{state}\n",))
    if pair := _PAIR.fullmatch(word):
        key, value = pair[1].lower(), pair[2]
        end = "\n" if value else ""  # A key alone finds whatever has it.
        return Term(key, value, (f"\n{key}:{value.lower()}{end}", f"\n{lower}{end}"))
    return Term("", word, (lower,))
