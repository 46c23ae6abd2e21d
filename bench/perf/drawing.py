"""What the scenarios' charts have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from apportion.bench import charts

_MOST_POINTS = 1500


def draw_count_over_time(axes: Axes, times: Sequence[float], until: float, **style: Any) -> None:
    """How many of `times`, which are in order, have come. It is thinned, to keep an SVG file small."""
    moments = np.unique([0.0, *times, until])
    if len(moments) > _MOST_POINTS:
        moments = np.linspace(0, moments[-1], _MOST_POINTS)
    axes.step(moments, np.searchsorted(times, moments, side="right"), where="post", **style)
    axes.yaxis.set_major_formatter(charts.PLAIN_NUMBERS)
