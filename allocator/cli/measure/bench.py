"""`apportion bench`: run, compare and chart benchmarks."""

import errno
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from apportion.allocator.cli.common.options import Text
from apportion.bench.cases.catalog import Case, all_cases, quick_cases, select
from apportion.bench.cases.meter import format_number
from apportion.bench.runs import compare as comparison, fields, mesos, saved
from apportion.bench.runs.jobs import Job, Run, profiles_merged_into, run_job
from apportion.bench.tables import Table
from apportion.proto.errors import Refusal, printable

app = App(name="bench", default_parameter=Parameter(negative=()))


@app.default
def run(
    *patterns: str,
    list_: Annotated[bool, Parameter(name="--list", show_default=False)] = False,
    json_: Annotated[bool, Parameter(name="--json")] = False,
    count: int = 1,
    save: Path | None = None,
    label: Text = "",
    cpuprofile: Path | None = None,
    phase: Text = "",
) -> None:
    """Run benchmarks, each in a fresh process.

    Parameters
    ----------
    patterns
        Names, or their first parts: `DeclineOffers/10000Agents`. A full name may have any sizes. Without a
        pattern, a quick subset runs.
    list_
        Print the names that match, or all of them, and run nothing.
    json_
        Print only a list with one object for each case.
    count
        Run each case this many times, and report medians.
    save
        Keep every run in this file, for `compare` and `report`.
    label
        What tables and charts call the saved file. The default is its name.
    cpuprofile
        Write a profile of the timed parts in pstats format, which SnakeViz and tuna open.
    phase
        Profile only this phase, such as `allocate` or `recover`.
    """
    cases = select(patterns) if patterns else all_cases() if list_ else quick_cases()
    if list_:
        names = [case.name for case in cases]
        print(json.dumps([{"name": name} for name in names], indent=2) if json_ else "\n".join(names))
        return
    _check_options(count, save, cpuprofile, phase)
    say: Callable[[str], None] = (lambda line: None) if json_ else partial(print, flush=True)
    results: dict[str, list[Run]] = {case.name: [] for case in cases}
    with profiles_merged_into(cpuprofile) as profiles:
        # Cases take turns, so that a slow minute on the machine does not fall on one of them.
        for number in range(1, count + 1):
            for case in cases:
                compared = case.name in mesos.RECORDED and not (json_ or cpuprofile)
                say(case.name + f" (run {number} of {count})" * (count > 1))
                results[case.name].append(_run(Job(case.name, compared or bool(save), profiles, phase), say))
                if save:
                    saved.save(save, label, {name: runs for name, runs in results.items() if runs})
    if json_:
        print(
            json.dumps([{"name": name, **fields.medians(runs)} for name, runs in results.items()], indent=2)
        )
    elif count > 1:
        _summarise(cases, results, say)


def _check_options(count: int, save: Path | None, cpuprofile: Path | None, phase: str) -> None:
    if count < 1:
        raise Refusal(f"--count must be at least 1, not {count}")
    if phase and not cpuprofile:
        raise Refusal("--phase needs --cpuprofile")
    if save and cpuprofile:
        raise Refusal("profiling slows the cases down, so --save cannot go with --cpuprofile")
    for path in filter(None, (save, cpuprofile)):
        if path.is_dir() or not path.parent.is_dir():
            code = errno.EISDIR if path.is_dir() else errno.ENOENT
            raise OSError(code, os.strerror(code), str(path))


def _run(job: Job, say: Callable[[str], None]) -> Run:
    result = run_job(job, say)
    say(f"Peak memory was {fields.show('peak_mib', result.figures['peak_mib'])}")
    if ratios := mesos.advantages(job.name, [result]):
        each = ", ".join(f"{field} {format_number(ratio)}x" for field, ratio in ratios.items())
        say(f"Mesos' figures over these ({mesos.CAVEAT}): {each}")
    say("")
    return result


def _summarise(cases: list[Case], results: dict[str, list[Run]], say: Callable[[str], None]) -> None:
    rows = []
    for case in cases:
        runs = results[case.name]
        ratios = mesos.advantages(case.name, runs)
        for place, (field, value) in enumerate(fields.medians(runs).items()):
            ratio = f"{format_number(ratios[field])}x" if field in ratios else ""
            rows.append(["" if place else case.name, field, fields.show(field, value), ratio])
    columns = 4 if any(row[3] for row in rows) else 3
    say(Table(["Case", "Figure", "Median", "Mesos / ours"][:columns], [row[:columns] for row in rows]).text())
    if columns == 4:
        say(f"\nMesos' times are {mesos.CAVEAT}.")


@app.command
def compare(
    old: Path, new: Path, /, *, fail_on_regression: bool = False, threshold: float = 5.0, scaled: bool = False
) -> None:
    """Compare two saved files, in a Markdown table.

    Parameters
    ----------
    old
        A file from `--save`, before the change.
    new
        One from after it.
    fail_on_regression
        Exit with 1 if a figure is worse by more than both the noise and the threshold.
    threshold
        The percentage up to which a regression is let through.
    scaled
        Scale times by the yardstick, for files from different machines.
    """
    if not threshold >= 0:
        raise Refusal(f"--threshold must be a percentage from 0 up, not {threshold}")
    before, after = saved.load(old), saved.load(new)
    changes = comparison.changes(before, after, scaled=scaled)
    print(comparison.describe(before, after, changes, scaled=scaled), flush=True)
    if fail_on_regression and (worse := comparison.regressions(changes, threshold)):
        each = (f"regression: {change.case} {change.field} {change.percent:+.1f}%" for change in worse)
        sys.exit("\n".join(map(printable, each)))


@app.command
def report(
    files: list[Path], /, *, output: Path = Path("bench-report"), format: Literal["png", "svg"] = "png"
) -> None:
    """Chart saved files over time, against size and against Mesos.

    Parameters
    ----------
    files
        Files from `--save`.
    output
        The folder for the charts and `report.html`.
    format
        The charts' format.
    """
    history = [saved.load(file) for file in files]
    from apportion.bench.runs.report import write_report  # Loads matplotlib.

    for path in write_report(history, output, f".{format}"):
        print(path)
