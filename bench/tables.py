"""Tables of results, as aligned text, Markdown or CSV. Users' text stays text in each."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from apportion.proto.errors import printable

_NEVER_WRAP = 10**6
_NUMERIC = re.compile(r"[-+~±]?[0-9]\S*( \S+){0,2}$|[-~]$")
_MARKDOWN = re.compile(r"[\\`*|<>\[\]&]|\b_|_\b")


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    meanings: Mapping[str, str] = {}
    """What the columns mean, in words, by header. A report lists them beneath the table."""

    def numeric_columns(self) -> list[bool]:
        """Which columns hold figures, and so are set to the right."""
        cells = ([row[column] for row in self.rows if row[column]] for column in range(len(self.headers)))
        return [bool(column) and all(map(_NUMERIC.match, column)) for column in cells]

    def text(self) -> str:
        return self._render(printable, None)

    def markdown(self) -> str:
        return self._render(markdown_text, box.MARKDOWN)

    def _render(self, escape: Callable[[str], str], lines: box.Box | None) -> str:
        table = RichTable(box=lines, pad_edge=lines is not None)
        for header, numeric in zip(self.headers, self.numeric_columns(), strict=True):
            table.add_column(Text(escape(header)), justify="right" if numeric else "left")
        for row in self.rows:
            table.add_row(*(Text(escape(cell)) for cell in row))
        Console(file=(text := StringIO()), width=_NEVER_WRAP, color_system=None).print(table)
        return "\n".join(map(str.rstrip, text.getvalue().splitlines())).strip("\n")


def write_csv(path: Path, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_no_formula, headers))
        writer.writerows(map(_no_formula, row) for row in rows)


def _no_formula(cell: object) -> object:
    # A spreadsheet would run text that starts like this.
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
