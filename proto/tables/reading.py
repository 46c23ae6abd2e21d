"""Finding a table's separator and header, and cutting it into rows."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from apportion.proto.errors import Refusal, quote
from apportion.proto.tables.columns import Column, Layout, key
from apportion.proto.tables.rows import GROUPED, Header, Row

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_TOTALS = ("total", "totals", "grand_total")


class Table(NamedTuple):
    source: str
    line: int
    """The header's."""
    fields: set[str]
    """Those that have a column."""
    unused: list[str]
    """The headers of the other columns."""
    rows: list[Row]

    def refusal(self, problem: str) -> Refusal:
        return Refusal(f"{self.source}, line {self.line}: {problem}")

    def warnings(self) -> list[str]:
        return [f"{self.source}: these columns are not used: {', '.join(self.unused)}"] if self.unused else []

    def by_name(self, field: str, what: str) -> dict[str, Row]:
        """The rows by a field that must be unique. Without that column, by their number."""
        if not self.rows:
            raise Refusal(f"{self.source} lists no {what}s")
        named: dict[str, Row] = {}
        for number, row in enumerate(self.rows, 1):
            name = row.text(field) if field in self.fields else str(number)
            if (first := named.setdefault(name, row)) is not row:
                raise row.refusal(f"the {what} {quote(name)} is on line {first.line} too")
        return named


def read_table(text: str, source: str, layout: Layout, required: Sequence[str], quoted: bool = True) -> Table:
    """The header is the first line that has the required fields, in any order and letter case.

    Empty rows, `#` comments and repeats of the header are passed over. Unless `quoted`, quotation marks are
    ordinary text.
    """
    mapped = [field for field, its in layout.items() if any(each.mapped for each in its)]
    required = [field for field in dict.fromkeys((*required, *mapped)) if layout[field]]
    separator, header_line, titles = _find_header(text, source, [layout[field] for field in required])
    keys = list(map(key, titles))
    found = _find_columns(keys, layout, f"{source}, line {header_line}")
    rows: list[Row] = []

    @cache
    def groups_with(mark: str) -> bool:
        cells = (row.text(field, "") for row in rows for field in found)
        decimal = re.compile(rf"[0-9]+[{',.'.replace(mark, '')}][0-9]{{1,2}}")
        return any(
            (cell.count(mark) > 1 and GROUPED.fullmatch(cell)) or decimal.fullmatch(cell) for cell in cells
        )

    header = Header(source, found, groups_with)
    for line, cells in _records(text, separator, quoted, source, header_line):
        if not "".join(cells).strip() or cells[0].lstrip().startswith("#"):
            continue
        row = Row(header, line, cells)
        if "".join(cells[len(keys) :]).strip():
            raise row.refusal(f"there are {len(cells)} cells, and the header has {len(keys)}")
        if not (key(cells[0]) == keys[0] and list(map(key, cells)) == keys):
            rows.append(row)
    if rows and required and key(rows[-1].text(required[0], "")).rstrip(":") in _TOTALS:
        raise rows[-1].refusal("this looks like a row of totals: delete it")
    used = {index for index, _ in found.values()}
    unused = [title.strip() for index, title in enumerate(titles) if keys[index] and index not in used]
    return Table(source, header_line, set(found), unused, rows)


def _find_header(text: str, source: str, required: list[Sequence[Column]]) -> tuple[str, int, list[str]]:
    missing, closest = required, 1
    lines = zip(range(1, _HEADER_WITHIN_LINES + 1), io.StringIO(text, newline=None), strict=False)
    for number, line in lines:
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:100_000].strip("\n")], delimiter=separator, skipinitialspace=True))
            keys = set(map(key, cells))
            absent = [its for its in required if keys.isdisjoint(key(each.header) for each in its)]
            if not absent:
                return separator, number, cells
            if len(absent) < len(missing):
                missing, closest = absent, number
    names = ", ".join(" or ".join(each.header for each in its[:2]) for its in missing)
    problem = "no header was found; it must name" if missing is required else "the header lacks"
    raise Refusal(f"{source}, line {closest}: {problem} {names}")


def _find_columns(keys: list[str], layout: Layout, place: str) -> dict[str, tuple[int, Column]]:
    found = {}
    for field, its in layout.items():
        if column := next((each for each in its if key(each.header) in keys), None):
            if keys.count(key(column.header)) > 1:
                raise Refusal(f"{place}: there are two columns named {column.header}")
            found[field] = keys.index(key(column.header)), column
    return found


def _records(
    text: str, separator: str, quoted: bool, source: str, skip: int
) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline=None)
    for _ in range(skip):
        lines.readline()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar='"' if quoted else None)
    line = skip + 1
    try:
        for cells in reader:
            if skip + reader.line_num > line and any(cell.count(separator) > 1 for cell in cells[-1:]):
                raise csv.Error("a quotation mark is not closed")
            yield line, cells
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise Refusal(f"{source}, line {line}: {error}") from None
