"""Whatever a suite has to say goes to three places at once: the terminal, a log, and the report."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from apportion.bench.html import Report
from apportion.bench.tables import Table, write_csv
from apportion.proto.errors import printable

_PLAIN_PROGRESS_SECONDS = 5.0


class Output:
    def __init__(self, root: Path, title: str, chart_format: str, caveat: str) -> None:
        self.folder = _new_folder(root)
        self.failures: list[str] = []
        self._report = Report(title)
        self._chart_format = chart_format
        self._caveat = caveat
        self._case = ""
        self._start_log("perf")
        self.say(caveat)

    def start_case(self, name: str, description: str) -> None:
        """`name` starts the names of the case's files."""
        self._case = name
        self._start_log(name)
        self._log(self._caveat)
        heading = f"{name}: {description}" if description else name
        self._report.heading(heading)
        self._show(f"\n== {printable(heading)}")

    def say(self, text: str) -> None:
        self._report.paragraph(text)
        self._show(printable(text))

    def finding(self, text: str) -> None:
        """What the case shows, in a sentence. The report opens with these."""
        self._report.finding(text)
        self._show(printable(text))

    def fail(self, text: str) -> None:
        self.failures.append(self._case)
        self._report.finding(f"{self._case} FAILED: {text}", alert=True)
        self._report.paragraph(f"FAILED: {text}", alert=True)
        self._show(f"FAILED: {printable(text)}")

    def table(self, title: str, table: Table) -> None:
        if not table.rows:
            return
        self._report.heading(title, level=3)
        self._report.table(table)
        self._show(f"\n{printable(title)}\n{table.text()}\n")

    def csv(self, headers: Sequence[str], rows: Iterable[Sequence[object]], part: str = "") -> None:
        write_csv(self.folder / f"{self._case}{part}.csv", headers, rows)

    @contextmanager
    def chart(self, part: str = "") -> Iterator[Path]:
        """Yields where to draw it."""
        path = self.folder / f"{self._case}{part}.{self._chart_format}"
        yield path
        self._report.chart(path, path.stem)
        self._log(f"Chart: {path.name}")

    @contextmanager
    def progress(self, what: str, total: int) -> Iterator[Callable[[int], None]]:
        """A bar on a terminal, and otherwise a line now and then."""
        console, what = Console(stderr=True), printable(what)
        if console.is_terminal:
            columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
            with Progress(*columns, TimeElapsedColumn(), console=console, transient=True) as bar:
                task = bar.add_task(what, total=total)
                yield lambda done: bar.update(task, completed=done)
            return
        shown_at = -_PLAIN_PROGRESS_SECONDS

        def show(done: int) -> None:
            nonlocal shown_at
            if time.monotonic() - shown_at >= _PLAIN_PROGRESS_SECONDS:
                shown_at = time.monotonic()
                print(f"{what}: {done:,} of {total:,}", file=sys.stderr, flush=True)

        yield show

    def finish(self) -> Path:
        self._report.write(self.folder / "report.html")
        return self.folder / "report.html"

    def _start_log(self, name: str) -> None:
        self._log_path = self.folder / f"{name}.log"

    def _show(self, text: str) -> None:
        self._log(text)
        print(text, flush=True)

    def _log(self, text: str) -> None:
        with self._log_path.open("a", encoding="utf-8") as file:
            print(text, file=file)


def _new_folder(root: Path) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    stamp = time.strftime("perf-%Y%m%d-%H%M%S")
    for attempt in count(1):
        folder = root / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder
