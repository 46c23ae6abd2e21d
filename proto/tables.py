"""The one reader of CSV, as spreadsheets save it and people type it."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from apportion.proto.errors import Refusal, quote

TABLE_BYTES = 256 * 2**20
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_LARGEST = 2**53
_BLANKS = frozenset(("", "-", "n/a", "na", "nan", "null", "none", "#n/a"))
_DECIMAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*+|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_GROUPED = re.compile(r"([-+]?[1-9][0-9]{0,2}([,.'\u2019_\s])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?")


class Row:
    """Getters raise a `Refusal` that names the place. An empty cell needs a default."""

    __slots__ = ("_cells", "_columns", "_groups_with", "_source", "line")

    def __init__(
        self,
        source: str,
        line: int,
        columns: dict[str, int],
        cells: list[str],
        groups_with: Callable[[str], bool],
    ) -> None:
        self._groups_with = groups_with
        self.line = line
        self._source = source
        self._columns = columns
        self._cells = cells

    def refusal(self, problem: str) -> Refusal:
        return Refusal(f"{self._source}, line {self.line}: {problem}")

    def has(self, column: str) -> bool:
        return self._cell(column).casefold() not in _BLANKS

    def text(self, column: str, default: str | None = None) -> str:
        if default is not None and not self.has(column):
            return default
        if not (cell := self._cell(column)):
            raise self.refusal(f"{column} is empty")
        return cell

    def number(self, column: str, default: float | None = None) -> float:
        """Never negative."""
        return default if default is not None and not self.has(column) else self._read(column, whole=False)

    def integer(self, column: str, default: int | None = None) -> int:
        """Never negative."""
        if default is not None and not self.has(column):
            return default
        value = self._read(column, whole=True)
        if not value.is_integer():
            raise self.refusal(f"{column} must be a whole number, not {quote(self._cell(column))}")
        return int(value)

    def _cell(self, column: str) -> str:
        index = self._columns.get(column, len(self._cells))
        return self._cells[index].strip() if index < len(self._cells) else ""

    def _read(self, column: str, whole: bool) -> float:
        cell = self.text(column)
        digits = cell if cell.isascii() and cell.isdigit() else self._plain(column, cell, whole)
        if not 0 <= (value := float(digits)) <= _LARGEST:
            raise self.refusal(f"{column} {quote(cell)} is {'negative' if value < 0 else 'too large'}")
        return value

    def _plain(self, column: str, cell: str, whole: bool) -> str:
        """Without thousands separators, and with a point for a decimal comma."""
        if len(cell) > 64:
            raise self.refusal(f"{column} {quote(cell)} is not a number")
        if grouped := _GROUPED.fullmatch(cell):
            groups, mark, fraction = grouped[1].split(grouped[2]), grouped[2], grouped[3]
            could_be_fraction = (
                mark in ",." and len(groups) == 2 and not (fraction or self._groups_with(mark))
            )
            if could_be_fraction and mark == "." and not whole:
                return cell
            if could_be_fraction and (not whole or groups[1] == "000" or mark == "."):
                either = f"{''.join(groups)} or {float('.'.join(groups)):g}"
                raise self.refusal(f"{column} {quote(cell)} could be {either}: write it without separators")
            return f"{''.join(groups)}.{fraction or 0}"
        if not _DECIMAL.fullmatch(digits := cell.replace(",", ".")):
            raise self.refusal(f"{column} {quote(cell)} is not a number")
        return digits


def read_file(path: Path, most_bytes: int = TABLE_BYTES) -> str:
    """`-` is standard input."""
    with open(0 if str(path) == "-" else path, "rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise Refusal(f"{path} is larger than the limit of {most_bytes // 2**20} MiB", "limit")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refusal(f"{path} is not UTF-8 text (at byte {error.start}): save it as UTF-8") from None


def read_table(
    text: str, source_name: str, *, required: Sequence[str], optional: Sequence[str] = ()
) -> list[Row]:
    """The header is the first line that has the required columns, in any order and letter case.

    Other columns, empty rows, `#` comments and repeats of the header are passed over.
    """
    separator, header_line, header = _find_header(text, source_name, required)
    columns = {}
    for name in (*required, *optional):
        if header.count(key := _key(name)) > 1:
            raise Refusal(f"{source_name}, line {header_line}: there are two columns named {name}")
        if key in header:
            columns[name] = header.index(key)
    rows: list[Row] = []

    @cache
    def groups_with(mark: str) -> bool:
        """Whether some number, such as 1,048,576, shows that this mark parts thousands in this file."""
        cells = (row.text(name, "") for row in rows for name in columns)
        return any(cell.count(mark) > 1 and _GROUPED.fullmatch(cell) for cell in cells)

    first, first_key = columns[required[0]], _key(required[0])
    for line, cells in _records(text, separator, source_name, header_line):
        if not "".join(cells).strip() or cells[0].lstrip().startswith("#"):
            continue
        row = Row(source_name, line, columns, cells, groups_with)
        if "".join(cells[len(header) :]).strip():
            raise row.refusal(f"there are {len(cells)} cells, and the header has {len(header)}")
        if not (first < len(cells) and _key(cells[first]) == first_key and _keys(cells) == header):
            rows.append(row)
    if rows and _key(rows[-1].text(required[0], "")).rstrip(":") in ("total", "totals", "grand_total"):
        raise rows[-1].refusal("this looks like a row of totals: delete it")
    return rows


def _find_header(text: str, source_name: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    missing, closest = list(required), 1
    lines = zip(range(1, _HEADER_WITHIN_LINES + 1), io.StringIO(text, newline=None), strict=False)
    for number, line in lines:
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:100_000].strip("\n")], delimiter=separator, skipinitialspace=True))
            header = _keys(cells)
            absent = [name for name in required if _key(name) not in header]
            if not absent:
                return separator, number, header
            if len(absent) < len(missing):
                missing, closest = absent, number
    problem = "no header was found" if missing == list(required) else f"the header lacks {', '.join(missing)}"
    raise Refusal(f"{source_name}, line {closest}: {problem}; it must name {', '.join(required)}")


def _records(text: str, separator: str, source_name: str, skip: int) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline=None)
    for _ in range(skip):
        lines.readline()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = skip + 1
    try:
        for cells in reader:
            if skip + reader.line_num > line and any(cell.count(separator) > 1 for cell in cells[-1:]):
                raise csv.Error("a quotation mark is not closed")
            yield line, cells
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise Refusal(f"{source_name}, line {line}: {error}") from None


def _keys(cells: list[str]) -> list[str]:
    return [_key(cell) for cell in cells]


def _key(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").strip("\ufeff# ").split())
