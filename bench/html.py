"""A report as one HTML file, with no scripts and nothing loaded from elsewhere."""

import base64
from html import escape
from pathlib import Path

from apportion.bench.charts import narrow_copy
from apportion.bench.tables import Table

_MEDIA_TYPES = {".png": "image/png", ".svg": "image/svg+xml"}
_LONGEST_UNBROKEN = 24
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --ink: #1d2228; --paper: #fff; --muted: #5f6670; --rule: #d8dce1;
        --alert: #fdf1e9; }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
       max-width: 76rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.6rem; line-height: 1.25; }
h2 { font-size: 1.25rem; margin-top: 2.5rem; border-bottom: 1px solid var(--rule); }
.finding { font-size: 1.1rem; font-weight: 500; }
.alert { padding: .5rem .8rem; border-left: 4px solid #d55e00; background: var(--alert); }
img { display: block; width: 100%; max-width: 60rem; margin: 1rem 0; }
.table { container-type: inline-size; font-size: 14px; margin: 1rem 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem 1ch; border-bottom: 1px solid var(--rule); text-align: left; }
th { border-color: var(--muted); vertical-align: bottom; }
.long { overflow-wrap: anywhere; min-width: 20ch; }
.number { text-align: right; }
td.number { white-space: nowrap; }
dl { font-size: 14px; color: var(--muted); }
dt, dd { display: inline; margin: 0; }
dt { font-weight: 600; }
@media (max-width: 44rem) { img { max-width: 26rem; } }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e3e6ea; --paper: #141414; --muted: #a2a9b3; --rule: #363b42; --alert: #3a2415; }
  /* Light and dark change places and each hue stays, so one picture serves both themes. */
  img { filter: invert(.92) hue-rotate(180deg); }
}
</style>"""
_AS_CARDS = """<style>@container (width < %dch) { #%s {
  &, tbody { display: block; }
  thead, td:empty { display: none; }
  tr { display: grid; grid-template-columns: repeat(auto-fill, minmax(12ch, 1fr)); gap: .3rem 1ch;
       padding: .5rem 0; border-top: 1px solid var(--rule); }
  td { padding: 0; border: 0; text-align: left; white-space: normal; overflow-wrap: anywhere; }
  td::before { content: attr(data-header); display: block; font-size: 12px; font-weight: 400;
               color: var(--muted); }
  td:first-child { font-weight: 600; }
  td:first-child, .long { grid-column: 1 / -1; }
} }</style>"""


class Report:
    """A page that follows the dark theme and fits a phone. Everything that is added is escaped."""

    def __init__(self, title: str) -> None:
        self._opening = [_HEAD, f"<title>{escape(title)}</title>", f"<h1>{escape(title)}</h1>"]
        self._parts: list[str] = []

    def finding(self, text: str, *, alert: bool = False) -> None:
        """A sentence that goes at the top, whenever it is added."""
        self._opening.append(f'<p class="{"alert" if alert else "finding"}">{escape(text)}</p>')

    def heading(self, text: str, level: int = 2) -> None:
        self._parts.append(f"<h{level}>{escape(text)}</h{level}>")

    def paragraph(self, text: str, *, alert: bool = False) -> None:
        self._parts.append(f"<p{' class=alert' * alert}>{escape(text)}</p>")

    def table(self, table: Table) -> None:
        """Where the window is too narrow for it, each row becomes a card."""
        name, (classes, width) = f"table{len(self._parts)}", _layout(table)
        columns = list(zip(classes, map(escape, table.headers), strict=True))
        self._parts += [_AS_CARDS % (width, name), f'<div class="table"><table id="{name}"><thead><tr>']
        self._parts += [*(f'<th class="{kind}">{header}</th>' for kind, header in columns), "</thead>"]
        for row in table.rows:
            cells = (
                f'<td class="{kind}" data-header="{header}">{escape(cell)}</td>'
                for (kind, header), cell in zip(columns, row, strict=True)
            )
            self._parts.append(f"<tr>{''.join(cells)}</tr>")
        self._parts.append("</table></div>")
        if meanings := table.meanings.items():
            terms = (
                f"<div><dt>{escape(term)}:</dt> <dd>{escape(text)}</dd></div>" for term, text in meanings
            )
            self._parts.append(f"<dl>{''.join(terms)}</dl>")

    def chart(self, path: Path, description: str) -> None:
        """Embed what `charts` has saved there. The narrow copy moves into the page."""
        narrow = narrow_copy(path)
        self._parts.append(
            f'<picture><source media="(max-width: 44rem)" srcset="{_embedded(narrow)}">'
            f'<img alt="{escape(description)}" src="{_embedded(path)}"></picture>'
        )
        narrow.unlink()

    def write(self, path: Path) -> None:
        page = "\n".join([*self._opening, *self._parts, "</html>\n"])
        path.write_text(page, encoding="utf-8", errors="replace")


def _layout(table: Table) -> tuple[list[str], int]:
    """Each column's class, and the least width in characters at which the table still reads."""
    classes, width = [], 0
    for place, numeric in enumerate(table.numeric_columns()):
        longest = max((len(row[place]) for row in table.rows), default=0)
        classes.append("number" if numeric else "long" if longest > _LONGEST_UNBROKEN else "")
        words = [round(1.15 * len(word)) for word in table.headers[place].split()]  # Bold is wider.
        width += max([min(longest, _LONGEST_UNBROKEN), *words]) + 2
    return classes, width


def _embedded(path: Path) -> str:
    return f"data:{_MEDIA_TYPES[path.suffix]};base64,{base64.b64encode(path.read_bytes()).decode()}"
