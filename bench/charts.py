"""One look for every chart. The path's suffix, `.png` or `.svg`, chooses the format."""

import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter
from matplotlib.transforms import blended_transform_factory

from apportion.proto.errors import printable

# Distinct to colour-blind readers too.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#6f4e9c", "#7f7f7f")
MUTED = "#5f6670"
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:,.10g}")

_WIDTH_INCHES = 9.0
_NARROW_INCHES = 4.0
_NARROW_DPI = 180
_LEGEND_LINE_INCHES = 0.2
_STYLE: Any = {
    "text.parse_math": False,  # A `$` in someone's text is a dollar sign.
    "font.size": 10,
    "figure.constrained_layout.w_pad": 0.1,
    "figure.constrained_layout.h_pad": 0.07,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa0a8",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.8,
    "savefig.dpi": 130,
    "svg.hashsalt": "apportion",
}


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


@contextmanager
def chart(path: Path, title: str, *, x: str, y: str, note: str = "", height: float = 4.6) -> Iterator[Axes]:
    """Yields axes to draw on, and saves them on leaving. The note goes beneath, in small type."""
    with panels(path, title, 1, note=note, height=height) as (axes,):
        axes.set(xlabel=x, ylabel=y)
        yield axes


@contextmanager
def panels(
    path: Path, title: str, count: int, *, columns: int = 1, note: str = "", height: float = 2.8
) -> Iterator[list[Axes]]:
    """Like `chart`, with several axes in a grid. `height` is one row's, in inches.

    A copy in one narrow column is saved too, for `Report.chart` to take.
    """
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(_WIDTH_INCHES, rows * height + 0.6), layout="constrained")
        _caption(figure, _wrap(title, 85), _wrap(note, 140))
        grid = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        yield grid
        _save(figure, path)
        _make_narrow(figure, grid, title, note, height)
        _save(figure, narrow_copy(path), dpi=_NARROW_DPI)


def narrow_copy(path: Path) -> Path:
    return path.with_stem(f"{path.stem}-narrow")


def _caption(figure: Figure, title: str, note: str) -> None:
    figure.suptitle(title, x=0.012, ha="left", fontsize=12.5, fontweight="bold")
    if note:
        figure.supxlabel(note, x=0.012, ha="left", fontsize=8.5, color=MUTED)


def _save(figure: Figure, path: Path, **options: Any) -> None:
    for text in figure.findobj(Text):
        text.set_text("\n".join(map(printable, text.get_text().split("\n"))))
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None, **options)


def _make_narrow(figure: Figure, grid: list[Axes], title: str, note: str, height: float) -> None:
    """Stack the panels, wrap their text again, and gather all the legends in a row of their own."""
    title, note = _wrap(title, 34, lines=6), _wrap(note, 58, lines=8)
    _caption(figure, title, note)
    legends = [*figure.legends, *filter(None, (axes.get_legend() for axes in grid))]
    entries = {
        _wrap(text.get_text(), 48): handle
        for each in legends
        for text, handle in zip(each.get_texts(), each.legend_handles, strict=True)
        if handle
    }
    for each in legends:
        each.remove()
    columns = 2 if max(map(len, entries), default=0) <= 16 else 1
    lines = math.ceil(sum(label.count("\n") + 1 for label in entries) / columns)
    heights = [0.8 * height] * len(grid) + [lines * _LEGEND_LINE_INCHES] * bool(entries)
    rows = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    for place, axes in enumerate(grid):
        axes.set_subplotspec(rows[place])
        axes.set_title(_wrap(axes.get_title("left"), 36))
        axes.set_xlabel(_wrap(axes.get_xlabel(), 40))
    if entries:
        key = figure.add_subplot(rows[-1])
        key.set_axis_off()
        placed = blended_transform_factory(figure.transFigure, key.transAxes)
        key.legend(
            entries.values(), entries, ncols=columns, loc="center left", bbox_to_anchor=(0, 0.5),
            bbox_transform=placed,
        ).set_in_layout(False)  # fmt: skip
    captions = 0.22 * title.count("\n") + 0.15 * note.count("\n") + 0.6
    figure.set_size_inches(_NARROW_INCHES, sum(heights) + 0.5 * len(grid) + captions)


def legend(axes: Axes, *, beside: bool = False, **options: Any) -> None:
    """Unlike matplotlib's own, this keeps labels that start with an underscore."""
    if beside:
        options |= {"loc": "upper left", "bbox_to_anchor": (1.0, 1.0)}
    if named := _named(axes):
        axes.legend(named.values(), named, **options)


def shared_legend(grid: list[Axes], **options: Any) -> None:
    """One legend beside all the panels."""
    if named := {label: artist for axes in grid for label, artist in _named(axes).items()}:
        grid[0].figure.legend(named.values(), named, loc="outside right center", **options)


def _named(axes: Axes) -> dict[str, Any]:
    drawn: list[Any] = [*axes.lines, *axes.collections, *axes.patches, *axes.containers]
    unnamed = ("_child", "_container", "_nolegend_")
    labels = ((str(artist.get_label() or ""), artist) for artist in drawn)
    # The space is what stops older releases from dropping such a label.
    return {f" {_wrap(text, 80)}": artist for text, artist in labels if text and not text.startswith(unnamed)}


def _wrap(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(text, width, max_lines=lines, placeholder=" …")
