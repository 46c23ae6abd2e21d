"""The charts of saved runs: against Mesos, against size, and over time."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from statistics import median

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import offset_copy

from apportion.bench import charts
from apportion.bench.cases.catalog import Case
from apportion.bench.runs import fields, mesos
from apportion.bench.runs.findings import Ratio, span
from apportion.bench.runs.jobs import Run
from apportion.bench.runs.saved import Saved

_MOST_LINES = len(charts.COLOURS)
_WIN, _LOSS = charts.COLOURS[0], charts.COLOURS[4]


def against_mesos(path: Path, ratios: list[Ratio]) -> Path:
    """Each case's cycle, beside whichever of its figures compares worst. `ratios` come worst first."""
    cycles = [ratio for ratio in reversed(ratios) if ratio.field == "allocate_s"]
    weakest = [next(ratio for ratio in ratios if ratio.case == cycle.case) for cycle in cycles]
    title = f"Against Mesos, one allocation cycle is {span(cycles)}"
    note = f"Sizes are agents by frameworks. Mesos 1.12's C++ allocator, whose times are {mesos.CAVEAT}."
    with charts.panels(path, title, 2, columns=2, note=note, height=0.5 + 0.65 * len(cycles)) as grid:
        for axes, name, shown in zip(
            grid, ("One cycle", "The weakest figure"), (cycles, weakest), strict=True
        ):
            _draw_ratios(axes, shown)
            axes.set(
                title=name, xlim=(min(ratios[0].value / 1.3, 1), max(cycles[0].value, ratios[-1].value, 2))
            )
    return path


def _draw_ratios(axes: Axes, ratios: list[Ratio]) -> None:
    left = offset_copy(axes.get_yaxis_transform(), axes.get_figure(root=True), x=3, units="points")
    for place, ratio in enumerate(ratios):
        axes.barh(place, ratio.value - 1, left=1, height=0.22, color=_WIN if ratio.value >= 1 else _LOSS)
        name = f"{ratio.case.family.name}, {' by '.join(map(_short, ratio.case.sizes))}"
        axes.text(0, place - 0.46, name, transform=left, size=8.5, color=charts.MUTED, in_layout=False)
        verdict = ratio.verdict if ratio.field == "allocate_s" else f"{ratio.field}: {ratio.verdict}"
        axes.text(0, place - 0.2, verdict, transform=left, size=9.5, weight="bold", in_layout=False)
    axes.set(xscale="log", yticks=[], ylim=(len(ratios) - 0.7, -0.75), xlabel="Mesos ÷ ours, log scale")
    axes.grid(visible=False)
    axes.spines.left.set_visible(False)
    axes.xaxis.set_major_formatter("{x:,g}\N{MULTIPLICATION SIGN}")
    axes.xaxis.set_minor_locator(NullLocator())


def against_size(path: Path, cases: list[Case], latest: dict[str, list[Run]]) -> Path:
    sizes = [case.dimensions for case in cases]
    along = max(sizes[0], key=lambda what: len({size.get(what) for size in sizes}) * (1 + (what == "Agents")))
    lines: dict[str, list[tuple[int, dict[str, float]]]] = defaultdict(list)
    for case, size in zip(cases, sizes, strict=True):
        rest = {what: n for what, n in size.items() if what != along}
        lines[_sizes(rest)].append((size.get(along, 0), fields.medians(latest[case.name])))
    ticks = sorted({size.get(along, 0) for size in sizes})
    if len(lines) == len(cases) == len(ticks):  # The sizes grow together.
        lines = {"": sorted((point for (point,) in lines.values()), key=lambda point: point[0])}
    names = _measured(cases, latest)
    with charts.panels(path, f"{cases[0].family.name} against size", len(names) or 1, columns=2) as grid:
        for axes, field in zip(grid, names, strict=False):
            for label, points in lines.items():
                known = [(size, values[field]) for size, values in points if field in values]
                axes.plot([x for x, _ in known], [y for _, y in known], marker="o", markersize=4, label=label)
            axes.set_xscale("symlog", linthresh=next(filter(None, ticks), 1), linscale=0.5)
            axes.set_xticks(ticks, [_short(tick) for tick in ticks])
            axes.xaxis.set_minor_locator(NullLocator())
            axes.set_xlabel(along.lower())
            _value_axis(axes, field)
        charts.shared_legend(grid)
    return path


def over_time(path: Path, cases: list[Case], history: Sequence[Saved], latest: dict[str, list[Run]]) -> Path:
    names = _measured(cases, latest)
    note = "Medians, with bars from the lowest run to the highest."
    if len(cases) > _MOST_LINES:
        cases, note = cases[-_MOST_LINES:], f"{note} Only the {_MOST_LINES} largest cases are shown."
    title = f"{cases[0].family.name} over time"
    with charts.panels(path, title, len(names) or 1, columns=2, note=note, height=3.0) as grid:
        for axes, field in zip(grid, names, strict=False):
            for index, case in enumerate(cases):
                runs = (fields.samples(saved.cases.get(case.name, ())).get(field) for saved in history)
                known = {place: values for place, values in zip(count(), runs) if values}
                middles = [median(values) for values in known.values()]
                colour, label = charts.colour(index), _sizes(case.dimensions)
                axes.plot(list(known), middles, marker="o", markersize=4, color=colour, label=label)
                lows, highs = list(map(min, known.values())), list(map(max, known.values()))
                axes.vlines(list(known), lows, highs, color=colour, linewidth=1)
            shown = range(len(history))[:: -(-len(history) // 5)]
            axes.set_xticks(shown, [_when(history[place]) for place in shown], fontsize=8)
            _value_axis(axes, field)
        charts.shared_legend(grid)
    return path


def _measured(cases: list[Case], latest: dict[str, list[Run]]) -> list[str]:
    names = dict.fromkeys(field for case in cases for field in fields.samples(latest[case.name]))
    return [field for field in names if fields.unit_of(field) != "count"]


def _value_axis(axes: Axes, field: str) -> None:
    axes.set_title(field)
    low, high = axes.dataLim.intervaly
    if 0 < low < high / 8:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
        axes.yaxis.set_minor_locator(NullLocator())
    elif high > 0:
        axes.set_ylim(0, 1.15 * high)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: fields.show(field, value)))


def _sizes(dimensions: dict[str, int]) -> str:
    return ", ".join(f"{size:,} {what.lower()}" for what, size in dimensions.items())


def _short(size: int) -> str:
    return f"{size // 1000}k" if size and size % 1000 == 0 else str(size)


def _when(saved: Saved) -> str:
    return f"{saved.label[:14]}\n{saved.taken_at:%b %d}"
