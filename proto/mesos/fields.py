"""Reading a decoded message, as leniently as Mesos reads JSON.

Unknown fields and nulls are ignored, numbers may be strings, and a lone value stands for a list of one.
"""

import math
from base64 import b64decode
from typing import Any

import msgspec

from apportion.proto.errors import Refusal, quote


class Fields:
    """One JSON object, and where it lies in its call. A field without a default is required."""

    __slots__ = ("_values", "place")

    def __init__(self, values: object, place: str = "") -> None:
        if not isinstance(values, dict):
            raise Refusal(f"{place or 'the call'} must be a JSON object, not {_describe(values)}")
        self._values: dict[str, Any] = values
        self.place = place

    def __contains__(self, name: str) -> bool:
        return self._values.get(name) is not None

    def message(self, name: str) -> "Fields":
        return Fields(self.value(name), self.place_of(name))

    def optional(self, name: str) -> "Fields":
        """A message that reads as empty if it is absent."""
        return Fields(self.value(name, {}), self.place_of(name))

    def messages(self, name: str) -> list["Fields"]:
        place = self.place_of(name)
        return [Fields(item, f"{place}[{index}]") for index, item in enumerate(self.repeated(name))]

    def mapping(self, name: str) -> dict[str, "Fields"]:
        entries = self.optional(name)
        return {
            key: Fields(value, f"{entries.place}[{quote(key)}]")
            for key, value in entries._values.items()
            if value is not None
        }

    def repeated(self, name: str) -> list[Any]:
        return as_list(self._values.get(name))

    def text(self, name: str, default: str | None = None) -> str:
        return self._as_text(name, self.value(name, default))

    def texts(self, name: str) -> tuple[str, ...]:
        return tuple(self._as_text(name, item) for item in self.repeated(name))

    def id(self, name: str) -> str:
        return self.message(name).text("value")

    def ids(self, name: str) -> list[str]:
        try:
            return msgspec.convert([item["value"] for item in self.repeated(name)], list[str])
        except (TypeError, KeyError, msgspec.ValidationError):
            return [each.text("value") for each in self.messages(name)]  # Slower, but it names the place.

    def number(self, name: str, default: float | None = None) -> float:
        value = self.value(name, default)
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if math.isnan(number):
            raise self._mistyped(name, "a number", value)
        return number

    def integer(self, name: str, allowed: range) -> int:
        value = self.value(name)
        number = value if type(value) is int else self.number(name)
        if not allowed.start <= number < allowed.stop or number % 1:
            raise self._mistyped(name, f"a whole number from {allowed.start} to {allowed.stop - 1}", value)
        return int(number)

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.value(name, default)
        if value not in (True, False, "true", "false"):
            raise self._mistyped(name, "true or false", value)
        return value in (True, "true")

    def data(self, name: str) -> bytes:
        if isinstance(value := self.value(name), bytes):
            return value
        text = self.text(name)
        try:
            return b64decode("".join(text.split()), validate=True)
        except ValueError:
            raise self._mistyped(name, "base64", text) from None

    def place_of(self, name: str) -> str:
        return f"{self.place}.{name}" if self.place else name

    def value(self, name: str, default: object = None) -> Any:
        value = self._values.get(name)
        if value is None and default is None:
            raise Refusal(f"{self.place_of(name)} is missing")
        return default if value is None else value

    def _as_text(self, name: str, value: object) -> str:
        if not isinstance(value, str):
            raise self._mistyped(name, "a string", value)
        return value

    def _mistyped(self, name: str, expected: str, value: object) -> Refusal:
        return Refusal(f"{self.place_of(name)} must be {expected}, not {_describe(value)}")


def as_list(value: object) -> list[Any]:
    if type(value) is list and None not in value:
        return value
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _describe(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return "null" if value is None else quote(value)
