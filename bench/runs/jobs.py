"""Running a case in a fresh process, so that its peak memory and its garbage are its own."""

import pstats
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

import msgspec
from msgspec import Struct

from apportion.proto.errors import Refusal


class Job(Struct, frozen=True):
    name: str
    yardstick: bool = False
    profiles: str = ""
    """A folder to leave profiles in."""
    phase: str = ""
    """Profile only this phase."""


class Run(Struct, frozen=True, omit_defaults=True):
    figures: dict[str, int | float]
    yardstick_s: float | None = None
    """Taken just after the case, in the same process."""


class Message(Struct, frozen=True, omit_defaults=True):
    line: str = ""
    refusal: str = ""
    run: Run | None = None


def run_job(job: Job, say: Callable[[str], None]) -> Run:
    command = [sys.executable, "-P", "-m", f"{__package__}.worker"]
    last = Message()
    with (
        _held_back_on_interrupt() as errors,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors) as worker,
    ):
        assert worker.stdin and worker.stdout
        with worker.stdin:
            worker.stdin.write(msgspec.json.encode(job))
        for line in worker.stdout:
            last = msgspec.json.decode(line, type=Message)
            if last.line:
                say(last.line)
    if last.run is None:
        killed = (
            "its process was killed, perhaps for lack of memory" if worker.returncode < 0 else "it failed"
        )
        raise Refusal(f"{job.name}: {last.refusal or killed}", "unavailable")
    return last.run


@contextmanager
def _held_back_on_interrupt() -> Iterator[IO[str]]:
    """A worker's standard error. Ctrl-C reaches it too, and while it starts it can only print a traceback."""
    with TemporaryFile("w+", errors="replace") as errors:
        yield errors
        errors.seek(0)
        sys.stderr.write(errors.read())


@contextmanager
def profiles_merged_into(path: Path | None) -> Iterator[str]:
    """Yields a `Job`'s `profiles`."""
    if path is None:
        yield ""
        return
    with TemporaryDirectory(prefix="apportion-profiles-") as folder:
        yield folder
        parts = [str(part) for part in Path(folder).iterdir()]
        if not parts:
            raise Refusal("nothing was profiled: no case has that phase")
        pstats.Stats(*parts).dump_stats(path)
