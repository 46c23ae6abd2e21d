"""Charts of saved runs: against Mesos, against size, and over time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from statistics import median

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from apportion.bench import charts
from apportion.bench.cases.catalog import Case, select
from apportion.bench.cases.meter import format_number
from apportion.bench.html import Report
from apportion.bench.runs import fields, mesos
from apportion.bench.runs.jobs import Run
from apportion.bench.runs.saved import Saved
from apportion.bench.tables import Table
from apportion.proto.errors import Refusal

_MOST_LINES = len(charts.COLOURS)


def write_report(history: Sequence[Saved], folder: Path, suffix: str) -> list[Path]:
    """Returns the files written, the page last."""
    history = sorted(history, key=lambda saved: saved.taken_at)
    latest = {name: runs for saved in history for name, runs in saved.cases.items() if runs}
    families: dict[str, list[Case]] = defaultdict(list)
    for case in sorted(_known_cases(latest), key=lambda case: case.sizes):
        families[case.family.name].append(case)
    if not families:
        raise Refusal("the files hold no case that this release knows")

    folder.mkdir(parents=True, exist_ok=True)
    report, written = Report("Apportion benchmarks"), []
    report.table(_runs_table(history))

    def add(path: Path) -> None:
        report.chart(path, path.stem)
        written.append(path)

    ratios = {name: mesos.advantages(name, latest.get(name, ())) for name in mesos.RECORDED}
    if ratios := {name: ratio for name, ratio in ratios.items() if "allocate_s" in ratio}:
        report.heading("Against Mesos")
        add(_chart_against_mesos(folder / f"against-mesos{suffix}", ratios, latest))
        report.table(_mesos_table(ratios))
    for family, cases in families.items():
        report.heading(family)
        report.table(_figures_table(cases, latest))
        if len(cases) > 1:
            add(_chart_against_size(folder / f"{family}-by-size{suffix}", cases, latest))
        if sum(any(case.name in saved.cases for case in cases) for saved in history) > 1:
            add(_chart_over_time(folder / f"{family}-over-time{suffix}", cases, history, latest))
    report.write(folder / "report.html")
    return [*written, folder / "report.html"]


def _known_cases(latest: dict[str, list[Run]]) -> Iterator[Case]:
    for name in latest:
        try:
            yield from (case for case in select([name]) if case.name == name)
        except Refusal:  # Saved by another release.
            continue


def _runs_table(history: Sequence[Saved]) -> Table:
    rows = [
        [
            saved.label,
            f"{saved.taken_at:%Y-%m-%d %H:%M %Z}",
            saved.machine,
            saved.python,
            fields.show("yardstick_s", saved.yardstick_s or 0),
            str(len(saved.cases)),
        ]
        for saved in history
    ]
    return Table(["Run", "Taken", "Machine", "Python", "Yardstick", "Cases"], rows)


def _mesos_table(ratios: dict[str, dict[str, float]]) -> Table:
    names = list(dict.fromkeys(field for ratio in ratios.values() for field in ratio))
    rows = [
        [case, *(f"{format_number(ratio[name])}x" if name in ratio else "" for name in names)]
        for case, ratio in ratios.items()
    ]
    return Table(["Mesos' figure over ours", *names], rows)


def _figures_table(cases: list[Case], latest: dict[str, list[Run]]) -> Table:
    figures = {case.name: fields.medians(latest[case.name]) for case in cases}
    names = list(dict.fromkeys(field for values in figures.values() for field in values))
    rows = [
        [case.partition("/")[2], *(fields.show(n, values[n]) if n in values else "" for n in names)]
        for case, values in figures.items()
    ]
    return Table(["Size", *names], rows)


def _chart_against_mesos(
    path: Path, ratios: dict[str, dict[str, float]], latest: dict[str, list[Run]]
) -> Path:
    note = f"Log scale. Against Mesos 1.12's C++ allocator, whose times are {mesos.CAVEAT}."
    title = "One allocation cycle: how many times faster than Mesos"
    with charts.chart(path, title, x="", y="", note=note, height=0.6 + 0.5 * len(ratios)) as axes:
        speed_ups = [ratio["allocate_s"] for ratio in ratios.values()]
        labels = []
        for place, (case, speed_up) in enumerate(zip(select(ratios), speed_ups, strict=True)):
            labels.append(f"{case.family.name}\n{_sizes(case.dimensions)}")
            ours = fields.medians(latest[case.name])["allocate_s"]
            times = " against ".join(fields.show("_s", time) for time in (ours, ours * speed_up))
            axes.barh(place, speed_up - 1, left=1, height=0.6, color=charts.colour(0))
            bold = axes.annotate(
                f"{format_number(speed_up)}\N{MULTIPLICATION SIGN}",
                (max(speed_up, 1), place),
                xytext=(5, 0),
                textcoords="offset points",
                va="center",
                fontweight="bold",
            )
            axes.annotate(f"   {times}", (1, 0.5), xycoords=bold, va="center", size=8.5, color=charts.MUTED)
        widest = max(*speed_ups, 2)
        axes.set(xscale="log", xlim=(min(*speed_ups, 1), widest**1.5))
        axes.grid(visible=False)
        axes.xaxis.set_major_formatter("{x:,g}\N{MULTIPLICATION SIGN}")
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_yticks(range(len(labels)), labels, fontsize=9)
        axes.tick_params(axis="y", length=0)
        axes.invert_yaxis()
    return path


def _chart_against_size(path: Path, cases: list[Case], latest: dict[str, list[Run]]) -> Path:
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


def _chart_over_time(
    path: Path, cases: list[Case], history: Sequence[Saved], latest: dict[str, list[Run]]
) -> Path:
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
