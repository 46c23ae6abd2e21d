"""Kinds of option that several commands have, and the readers of their values."""

import math
import re
from collections.abc import Iterable
from typing import Annotated

from cyclopts import Parameter

from apportion.proto.codec import from_plain
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import Taint
from apportion.proto.messages.offers import Attributes

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
Text = Annotated[str, Parameter(show_default=False)]
"""Empty unless given."""
Repeatable = Annotated[tuple[str, ...], Parameter(negative="", show_default=False, json_list=False)]

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "y": 365 * 86_400}
_PART = re.compile(r"([0-9]*\.?[0-9]+)\s*([smhdy])\s*")
_CLOCK = re.compile(r"(?:([0-9]+)-)?([0-9]+):([0-5][0-9]):([0-5][0-9])")


def read_duration(text: str) -> float:
    """Seconds, from `90`, `1.5h`, `1h30m`, or Slurm's `1:30:00` and `2-00:00:00`."""
    typed = text.strip().lower()
    if clock := _CLOCK.fullmatch(typed):
        return sum(
            float(part) * _UNIT_SECONDS[unit] for part, unit in zip(clock.groups("0"), "dhms", strict=True)
        )
    if typed and not _PART.sub("", typed):
        return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in _PART.findall(typed))
    try:
        if 0 <= (seconds := float(typed)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise Refusal(f"{quote(text)} is not a duration, such as 30 (seconds), 1.5h, 7d or 1:30:00")


def read_labels(texts: Iterable[str], flag: str = "--label") -> dict[str, str]:
    return dict(_pair(flag, text) for text in texts)


def read_attributes(texts: Iterable[str]) -> Attributes:
    pairs = (_pair("--attribute", item) for text in texts for item in text.split(";") if item.strip())
    return {name: _number_or_text(value) for name, value in pairs}


def read_taints(texts: Iterable[str]) -> tuple[Taint, ...]:
    return tuple(map(_taint, texts))


def _pair(flag: str, text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=" if "=" in text.partition(":")[0] else ":")
    if not (separator and name.strip()):
        raise Refusal(f"{flag} {quote(text)} is not NAME=VALUE")
    return name.strip(), value.strip()


def _number_or_text(value: str) -> str | float:
    """As in Mesos, an attribute that reads as a number is one."""
    try:
        return number if math.isfinite(number := float(value)) and "_" not in value else value
    except ValueError:
        return value


def _taint(text: str) -> Taint:
    pair, _, effect = text.rpartition(":")
    key, _, value = pair.partition("=")
    try:
        if key:
            return from_plain({"key": key, "value": value, "effect": effect}, Taint)
    except Refusal:
        pass
    raise Refusal(
        f"--taint {quote(text)} is not KEY=VALUE:EFFECT with NoSchedule, PreferNoSchedule or NoExecute"
    )
