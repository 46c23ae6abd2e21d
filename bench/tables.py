"""Tables of results, as aligned text, Markdown or CSV. Users' text stays text in each."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.cells import cell_len

from apportion.proto.errors import printable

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
        return "\n".join("  ".join(row).rstrip() for row in self._aligned(printable))

    def markdown(self) -> str:
        head, *rows = self._aligned(markdown_text)
        rule = [
            "-" * max(len(cell) - 1, 1) + (":" if right else "-")
            for cell, right in zip(head, self.numeric_columns(), strict=True)
        ]
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))

    def _aligned(self, escape: Callable[[str], str]) -> Iterator[list[str]]:
        return align([list(map(escape, row)) for row in (self.headers, *self.rows)], self.numeric_columns())


def align(rows: Sequence[Sequence[str]], right: Sequence[bool]) -> Iterator[list[str]]:
    """Each row's cells, padded to their columns' widths. rich's own `Table` would take 0.6 ms a row."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield [gap + cell if flush else cell + gap for cell, gap, flush in zip(row, gaps, right, strict=True)]


def write_csv(path: Path, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_no_formula, headers))
        writer.writerows(map(_no_formula, row) for row in rows)


def _no_formula(cell: object) -> object:
    # A spreadsheet would run text that starts like this.
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
