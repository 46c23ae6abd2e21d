"""The folder of results: charts, the figures behind them as CSV, and one page that holds it all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from apportion.bench.files import check_outputs
from apportion.bench.simulate.finding import caveats, finding
from apportion.bench.simulate.history import History
from apportion.bench.simulate.runs import Run
from apportion.bench.simulate.summary import JobResult, breakdowns, job_results, policy_table
from apportion.bench.simulate.trace import Placed
from apportion.bench.tables import write_csv

_CHARTS = [f"{name}.{format}" for name in ("allocation", "stranded", "waiting") for format in ("png", "svg")]
_FILES = ("report.html", "history.csv", "pods.csv", *_CHARTS)


def check_folder(folder: Path, inputs: Iterable[Path | None]) -> None:
    check_outputs((folder / name for name in _FILES), inputs)


def write_report(
    folder: Path, runs: Sequence[Run], subject: str, left_out: Mapping[str, str], format: str
) -> Path:
    """Replaces the whole of an earlier report there. Returns the page's path."""
    # These load matplotlib, which a run without a report is spared.
    from apportion.bench.html import Report
    from apportion.bench.simulate.drawing import charts_for

    for name in _CHARTS:
        (folder / name).unlink(missing_ok=True)
    report = Report("A trace, played through the scheduler")
    report.finding(finding(runs))
    for sentence in caveats(runs, left_out):
        report.finding(sentence, alert=True)
    report.paragraph(subject)
    report.table(policy_table(runs))
    for name, draw in charts_for(runs[0]).items():
        draw(path := folder / f"{name}.{format}", runs, subject)
        report.chart(path, f"A chart by policy: {name}")
    for title, table in breakdowns(runs).items():
        report.heading(title)
        report.table(table)
    report.write(page := folder / "report.html")

    across = f"{runs[0].resource}_asked" if runs[0].fill else "time"
    write_csv(folder / "history.csv", ("policy", "seed", across, *History._fields[1:]), _history_rows(runs))
    columns = ("policy", "seed", "pod", "node", "gpus", "arrival", "start", "end", *JobResult._fields[1:])
    write_csv(folder / "pods.csv", columns, _job_rows(runs))
    return page


def _history_rows(runs: Sequence[Run]) -> Iterator[Sequence[object]]:
    for run in runs:
        for *values, unplaced in zip(*(column.round(6).tolist() for column in run.history), strict=True):
            yield run.policy, run.seed, *values, int(unplaced)


def _job_rows(runs: Sequence[Run]) -> Iterator[Sequence[object]]:
    for run in runs:
        placed: dict[str, list[Placed]] = {}
        for each in run.placed:
            placed.setdefault(each.job.name, []).append(each)
        for job, result in zip(run.jobs, job_results(run), strict=True):
            pods = placed.get(job.name, [])
            nodes = " ".join(pod.node for pod in pods)
            gpus = " ".join("|".join(map(str, pod.gpus)) for pod in pods if pod.gpus)
            when = (job.arrival, pods[0].start, pods[0].end) if pods else (job.arrival, None, None)
            yield (
                run.policy,
                run.seed,
                job.name,
                nodes,
                gpus,
                *((None,) * 3 if run.fill else when),
                *result[1:],
            )
