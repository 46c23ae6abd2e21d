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

from apportion.proto.errors import printable

# Distinct to colour-blind readers too.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#6f4e9c", "#7f7f7f")
MUTED = "#5f6670"
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:,.10g}")

_WIDTH_INCHES = 9.0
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
    """Like `chart`, with several axes in a grid. `height` is one row's, in inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(_WIDTH_INCHES, rows * height + 0.6), layout="constrained")
        figure.suptitle(_wrap(title, 85), x=0.012, ha="left", fontsize=12.5, fontweight="bold")
        if note:
            figure.supxlabel(_wrap(note, 140), x=0.012, ha="left", fontsize=8, color=MUTED)
        yield [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        for text in figure.findobj(Text):
            text.set_text("\n".join(map(printable, text.get_text().split("\n"))))
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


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


def _wrap(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder=" …")
