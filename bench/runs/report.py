"""`bench report`: one page of saved runs, with its charts beside it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from apportion.bench.cases.catalog import Case, select
from apportion.bench.html import Report
from apportion.bench.runs import drawing, fields, findings, mesos
from apportion.bench.runs.findings import Ratio
from apportion.bench.runs.jobs import Run
from apportion.bench.runs.noise import spread, summary
from apportion.bench.runs.saved import Saved
from apportion.bench.tables import Table
from apportion.proto.errors import Refusal

_RUNS = "How many times the case ran. Figures are medians, ± half the range of the runs."


def write_report(history: Sequence[Saved], folder: Path, suffix: str) -> list[Path]:
    """Returns the files written, the page last."""
    history = sorted(history, key=lambda saved: saved.taken_at)
    latest = {name: runs for saved in history for name, runs in saved.cases.items() if runs}
    known = sorted(_known_cases(latest), key=lambda case: case.sizes)
    if not known:
        raise Refusal("the files hold no case that this release knows")
    latest = {case.name: latest[case.name] for case in known}
    families: dict[str, list[Case]] = defaultdict(list)
    for case in known:
        families[case.family.name].append(case)

    folder.mkdir(parents=True, exist_ok=True)
    report, written = Report("Apportion benchmarks"), []
    ratios = findings.against_mesos(known, latest)
    for text in findings.headlines(history, latest, ratios):
        report.finding(text)
    for text in findings.doubts(latest):
        report.finding(text, alert=True)
    report.table(_runs_table(history))

    def add(path: Path) -> None:
        report.chart(path, path.stem)
        written.append(path)

    if any(ratio.field == "allocate_s" for ratio in ratios):
        report.heading("Against Mesos")
        add(drawing.against_mesos(folder / f"against-mesos{suffix}", ratios))
        report.table(_mesos_table(ratios, latest))
    for family, cases in families.items():
        report.heading(family)
        report.table(_figures_table(cases, latest))
        if len(cases) > 1:
            add(drawing.against_size(folder / f"{family}-by-size{suffix}", cases, latest))
        if sum(any(case.name in saved.cases for case in cases) for saved in history) > 1:
            add(drawing.over_time(folder / f"{family}-over-time{suffix}", cases, history, latest))
    report.write(folder / "report.html")
    return [*written, folder / "report.html"]


def _known_cases(latest: dict[str, list[Run]]) -> Iterator[Case]:
    for name in latest:
        try:
            yield from (case for case in select([name]) if case.name == name)
        except Refusal:  # Saved by another release.
            continue


def _runs_table(history: Sequence[Saved]) -> Table:
    rows = []
    for saved in history:
        times = [run.yardstick_s for runs in saved.cases.values() for run in runs if run.yardstick_s]
        taken, yardstick = f"{saved.taken_at:%Y-%m-%d %H:%M %Z}", summary("_s", times) if times else ""
        rows.append([saved.label, taken, saved.machine, saved.python, yardstick, str(len(saved.cases))])
    meanings = {"Yardstick": "The time for a fixed piece of work, which shows how fast the machine was."}
    return Table(["File", "Taken", "Machine", "Python", "Yardstick", "Cases"], rows, meanings)


def _mesos_table(ratios: list[Ratio], latest: dict[str, list[Run]]) -> Table:
    rows = []
    for ratio in ratios:
        ours = fields.medians(latest[ratio.case.name])[ratio.field]
        both = (fields.show(ratio.field, value) for value in (ours, ours * ratio.value))
        runs = str(len(ratio.samples))
        rows.append([ratio.verdict, ratio.field, ratio.case.name, *both, runs, spread(ratio.samples)])
    meanings = {
        "Apportion is": "The median over the runs. The worst comes first.",
        "Mesos": f"Its C++ allocator's figure. The times are {mesos.CAVEAT}.",
        "Spread": "Half the range of the ratio over the runs.",
    }
    meanings |= {ratio.field: findings.meaning(ratio.field) for ratio in ratios}
    return Table(["Apportion is", "Figure", "Case", "Apportion", "Mesos", "Runs", "Spread"], rows, meanings)


def _figures_table(cases: list[Case], latest: dict[str, list[Run]]) -> Table:
    figures = {case.name: fields.samples(latest[case.name]) for case in cases}
    names = list(dict.fromkeys(field for values in figures.values() for field in values))
    rows = [
        [
            case.partition("/")[2],
            str(len(latest[case])),
            *(summary(name, values[name]) if name in values else "" for name in names),
        ]
        for case, values in figures.items()
    ]
    meanings = {"Runs": _RUNS} | {name: findings.meaning(name) for name in names}
    return Table(["Size", "Runs", *names], rows, meanings)
