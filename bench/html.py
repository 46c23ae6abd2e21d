"""A report as one HTML file, with no scripts and nothing loaded from elsewhere."""

import base64
from html import escape
from pathlib import Path

from apportion.bench.tables import Table

_MEDIA_TYPES = {".png": "image/png", ".svg": "image/svg+xml"}
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2228; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d8dce1; }
img { display: block; width: 100%; margin: 1rem 0; }
div { overflow-x: auto; }
table { border-collapse: collapse; margin: 1rem 0; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #e6e8eb; text-align: left; }
th { border-color: #9aa0a8; }
.number { text-align: right; white-space: nowrap; }
.alert { padding: .5rem .8rem; border-left: 4px solid #d55e00; background: #fdf1e9; }
</style>"""


class Report:
    """Everything that is added is escaped."""

    def __init__(self, title: str) -> None:
        self._parts = [_HEAD, f"<title>{escape(title)}</title>", f"<h1>{escape(title)}</h1>"]

    def heading(self, text: str, level: int = 2) -> None:
        self._parts.append(f"<h{level}>{escape(text)}</h{level}>")

    def paragraph(self, text: str, *, alert: bool = False) -> None:
        self._parts.append(f"<p{' class=alert' * alert}>{escape(text)}</p>")

    def table(self, table: Table) -> None:
        classes = [" class=number" * numeric for numeric in table.numeric_columns()]
        self._parts.append("<div><table>")
        for tag, row in [("th", table.headers), *(("td", row) for row in table.rows)]:
            cells = (f"<{tag}{kind}>{escape(cell)}</{tag}>" for kind, cell in zip(classes, row, strict=True))
            self._parts.append(f"<tr>{''.join(cells)}</tr>")
        self._parts.append("</table></div>")

    def chart(self, path: Path, description: str) -> None:
        """Embed a PNG or SVG file."""
        source = f"data:{_MEDIA_TYPES[path.suffix]};base64,{base64.b64encode(path.read_bytes()).decode()}"
        self._parts.append(f'<img alt="{escape(description)}" src="{source}">')

    def write(self, path: Path) -> None:
        path.write_text("\n".join([*self._parts, "</html>\n"]), encoding="utf-8", errors="replace")
