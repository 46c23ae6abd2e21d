"""The file that `--save` writes."""

import os
import platform
import statistics
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec import Struct

from apportion.bench.files import read_file
from apportion.bench.runs.jobs import Run
from apportion.proto.build import BUILD
from apportion.proto.errors import Refusal, quote

FORMAT_VERSION = 1
MOST_BYTES = 64 * 2**20
_SMALLEST, _LARGEST = 1e-15, 1e15


class Saved(Struct, frozen=True, kw_only=True):
    version: int
    label: str
    taken_at: datetime
    apportion: str = ""
    build: str = "plain Python"
    python: str = ""
    machine: str = ""
    cases: dict[str, list[Run]]

    @property
    def yardstick_s(self) -> float | None:
        times = [run.yardstick_s for runs in self.cases.values() for run in runs if run.yardstick_s]
        return statistics.median(times) if times else None


def save(path: Path, label: str, cases: dict[str, list[Run]]) -> None:
    saved = Saved(
        version=FORMAT_VERSION,
        label=label or path.stem,
        taken_at=datetime.now(UTC),
        apportion=version("apportion"),
        build=BUILD,
        python=f"{platform.python_implementation()} {platform.python_version()}",
        machine=f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        cases=cases,
    )
    path.write_bytes(msgspec.json.format(msgspec.json.encode(saved)) + b"\n")


def load(path: Path) -> Saved:
    text = read_file(path, MOST_BYTES)
    try:
        plain = msgspec.json.decode(text)
        if isinstance(plain, list):
            raise ValueError("it is a list, as `--json` prints, and that keeps only the medians")
        if isinstance(plain, dict) and plain.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            raise ValueError(f"it has version {quote(plain['version'])}; this release reads {FORMAT_VERSION}")
        saved = msgspec.convert(plain, Saved)
        _check(saved)
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise Refusal(f"{path} is not a file from `apportion bench --save`: {error}") from None
    return saved


def _check(saved: Saved) -> None:
    if saved.taken_at.tzinfo is None:
        raise ValueError("`taken_at` has no time zone")
    for name, runs in saved.cases.items():
        for run in runs:
            for field, value in (*run.figures.items(), ("yardstick_s", run.yardstick_s)):
                if value and not _SMALLEST <= value <= _LARGEST:
                    raise ValueError(f"{quote(field)} of {quote(name)} is {quote(value)}")
