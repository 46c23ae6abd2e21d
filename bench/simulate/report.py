"""The folder of results: charts, the figures behind them as CSV, and one page that holds it all."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from apportion.bench.html import Report
from apportion.bench.simulate.drawing import draw_allocation, draw_stranded, draw_waiting
from apportion.bench.simulate.history import History
from apportion.bench.simulate.runs import Run
from apportion.bench.simulate.summary import as_table
from apportion.bench.tables import write_csv

_STRANDED = (
    "Stranded GPU is free, but a pod cannot use it: what is left of the device is too small, or the node has"
    " too little CPU or memory or too few devices. It is the mean over the pods with GPUs that the node could"
    " run if it were empty."
)
_TIMED = (
    "Means are over time, from the first arrival to the last event. Waits are those of the pods that were"
    " placed; “never” counts the rest."
)
_FILL = "Figures are those at the end, and the mean over the seeds if there are several."


def write_report(folder: Path, runs: Sequence[Run], subject: str, format: str) -> Path:
    """Returns the page's path."""
    timed = not runs[0].fill
    report = Report("Placement policies on a trace")
    report.paragraph(subject)
    report.table(as_table(runs))
    report.paragraph(f"{_TIMED if timed else _FILL} {_STRANDED}")
    charts = {"allocation": draw_allocation, "stranded": draw_stranded}
    for name, draw in (charts | {"waiting": draw_waiting} if timed else charts).items():
        draw(path := folder / f"{name}.{format}", runs, subject)
        report.chart(path, f"A chart by policy: {name}")
    report.write(page := folder / "report.html")

    columns = ("policy", "seed", "time" if timed else "gpu_asked", *History._fields[1:])
    write_csv(folder / "history.csv", columns, _history_rows(runs))
    write_csv(
        folder / "pods.csv",
        ("policy", "seed", "pod", "node", "gpus", "arrival", "start", "end"),
        _pod_rows(runs),
    )
    return page


def _history_rows(runs: Sequence[Run]) -> Iterator[Sequence[object]]:
    for run in runs:
        for *values, unplaced in zip(*(column.round(6).tolist() for column in run.history), strict=True):
            yield run.policy, run.seed, *values, int(unplaced)


def _pod_rows(runs: Sequence[Run]) -> Iterator[Sequence[object]]:
    for run in runs:
        placed = {each.pod.name: each for each in run.placed}
        for pod in run.pods:
            each = placed.get(pod.name)
            where = (each.node, "|".join(map(str, each.gpus))) if each else (None, None)
            when = (pod.arrival, each and each.start, each and each.end)
            yield run.policy, run.seed, pod.name, *where, *((None,) * 3 if run.fill else when)
