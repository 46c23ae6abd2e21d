"""One row of a table, and its cells as text, numbers, amounts with units, times and durations."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from apportion.proto.errors import Refusal, quote
from apportion.proto.tables.columns import TIME_UNITS, Column, Units

GROUPED = re.compile(r"([-+]?[1-9][0-9]{0,2}([,.'\u2019_\s])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?")
_LARGEST = 2**63
_LONGEST_CELL = 64
_BLANKS = frozenset(("", "-", "n/a", "na", "nan", "nat", "null", "none", "#n/a"))
_DECIMAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*+|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_WITH_UNIT = re.compile(r"([^a-z]*[0-9])\s*([a-z]+)")
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?![0-9])(.*?)(?: UTC)?")
_CLOCK = re.compile(r"(?:([0-9]+)(?:-| days?,? ))?([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_SUM_OF_UNITS = re.compile(r"p?t?(?:[0-9]+(?:\.[0-9]+)? ?(?:dt|[dhms]) ?){1,4}")
_TERM = re.compile(r"([0-9.]+) ?([dhms])")


class Header(NamedTuple):
    """What the rows of one table share."""

    source: str
    found: dict[str, tuple[int, Column]]
    """By field: the index of its column, and the column."""
    groups_with: Callable[[str], bool]
    """Whether some number, such as 1,048,576 or 0.5 for a comma, shows that this mark parts thousands."""


class Row:
    """Getters take a field, and raise a `Refusal` that names the place. An empty cell needs a default."""

    __slots__ = ("_cells", "_header", "line")

    def __init__(self, header: Header, line: int, cells: list[str]) -> None:
        self.line = line
        self._header = header
        self._cells = cells

    def refusal(self, problem: str) -> Refusal:
        return Refusal(f"{self._header.source}, line {self.line}: {problem}")

    def bad(self, field: str, problem: str) -> Refusal:
        return self.refusal(f"{self.column(field).header} {quote(self._cell(field))} {problem}")

    def column(self, field: str) -> Column:
        found = self._header.found.get(field)
        return found[1] if found else Column(field)

    def has(self, field: str) -> bool:
        return self._cell(field).casefold() not in _BLANKS

    def text(self, field: str, default: str | None = None) -> str:
        if default is not None and not self.has(field):
            return default
        if not (cell := self._cell(field)):
            raise self.refusal(f"{self.column(field).header} is empty")
        return cell

    def integer(self, field: str, default: int | None = None, *, signed: bool = False) -> int:
        if default is not None and not self.has(field):
            return default
        value = self._number(field, self.text(field), whole=True, signed=signed)
        if not value.is_integer():
            raise self.bad(field, "must be a whole number")
        return int(value)

    def amount(self, field: str, units: Units) -> float:
        """Such as `500m` or `1.5 Gi`, in the measure of `units`. Never negative; 0 without a column."""
        if field not in self._header.found:
            return 0
        digits, column = self.text(field), self.column(field)
        unit = column.unit
        if match := len(digits) <= _LONGEST_CELL and _WITH_UNIT.fullmatch(digits.casefold()):
            digits, unit = match.groups()
        elif column.whole:
            return self.integer(field) * units[unit]
        value = self._number(field, digits, whole=False)
        if unit in units or not (value or unit):
            return value * units.get(unit, 0)
        if unit:
            raise self.bad(field, f"has an unknown unit, {quote(unit)}")
        mapping = f"{field}={column.header}:Mi"
        raise self.bad(field, f"has no unit: write one, or give one for the column, as in {mapping}")

    def time(self, field: str) -> float:
        """In seconds: a number, or since 1970 for an ISO 8601 time, in UTC unless it has a zone."""
        cell = self.text(field)[:_LONGEST_CELL]
        try:
            if match := _YEAR_FIRST.fullmatch(cell):
                time = datetime.fromisoformat("{}-{:0>2}-{:0>2}{}".format(*match.groups()))
                return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
            if "/" not in cell and ":" not in cell:
                return self.amount(field, TIME_UNITS)
        except Refusal:
            raise
        except ValueError:
            pass
        raise self.bad(field, "is neither seconds nor an ISO time such as 2025-01-31T09:30:00")

    def duration(self, field: str) -> float:
        """In seconds: a number, `1h30m`, `PT90M`, or `[DAYS-]HH:MM:SS`."""
        cell = self.text(field)[:_LONGEST_CELL].casefold()
        if match := _CLOCK.fullmatch(cell):
            return sum(
                float(part or 0) * TIME_UNITS[unit] for part, unit in zip(match.groups(), "dhms", strict=True)
            )
        if _SUM_OF_UNITS.fullmatch(cell):
            return sum(float(number) * TIME_UNITS[unit] for number, unit in _TERM.findall(cell))
        if ":" in cell:
            raise self.bad(field, "is not a duration such as 90, 1h30m or 01:30:00, with all three parts")
        return self.amount(field, TIME_UNITS)

    def _cell(self, field: str) -> str:
        found = self._header.found.get(field)
        return self._cells[found[0]].strip() if found and found[0] < len(self._cells) else ""

    def _number(self, field: str, text: str, *, whole: bool, signed: bool = False) -> float:
        value = float(text if text.isascii() and text.isdigit() else self._plain(field, text, whole))
        if value < 0 and not signed:
            raise self.bad(field, "is negative")
        if abs(value) > _LARGEST:
            raise self.bad(field, "is too large")
        return value

    def _plain(self, field: str, text: str, whole: bool) -> str:
        """Without thousands separators, and with a point for a decimal comma."""
        if len(text) > _LONGEST_CELL:
            raise self.bad(field, "is not a number")
        if grouped := GROUPED.fullmatch(text):
            groups, mark, fraction = grouped[1].split(grouped[2]), grouped[2], grouped[3]
            could_be_fraction = (
                mark in ",." and len(groups) == 2 and not (fraction or self._header.groups_with(mark))
            )
            if could_be_fraction and mark == "." and not whole:
                return text
            if could_be_fraction and (not whole or groups[1] == "000" or mark == "."):
                either = f"{''.join(groups)} or {float('.'.join(groups)):g}"
                raise self.bad(field, f"could be {either}: write it without separators")
            return f"{''.join(groups)}.{fraction or 0}"
        if not _DECIMAL.fullmatch(digits := text.replace(",", ".")):
            raise self.bad(field, "is not a number")
        return digits
