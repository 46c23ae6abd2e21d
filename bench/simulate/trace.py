"""A trace's nodes and pods, in the layout of Alibaba's `cluster-trace-gpu-v2023`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.resources.amounts import DEVICE
from apportion.proto.tables import Row, read_file, read_table

MOST_GPUS = 1024
TIME_DIGITS = 6
"""Times are rounded, so that a pod which starts at 0.1 and runs for 0.2 has ended at 0.3."""
_NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu", "model")
_POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
_TIME_COLUMNS = ("creation_time", "deletion_time")


class TraceNode(NamedTuple):
    name: str
    cpu_milli: int
    memory_mib: int
    gpus: int
    model: str


class Request(NamedTuple):
    cpu_milli: int
    memory_mib: int
    devices: int = 0
    gpu_milli: int = 0
    """Of each device."""
    models: tuple[str, ...] = ()
    """Empty means any."""

    @property
    def total_gpu_milli(self) -> int:
        return self.devices * self.gpu_milli


class TracePod(NamedTuple):
    name: str
    request: Request
    arrival: float = 0.0
    duration: float | None = None
    """None means for ever."""


def read_nodes(path: Path) -> list[TraceNode]:
    rows = read_table(read_file(path), str(path), required=_NODE_COLUMNS)
    return [
        TraceNode(
            name, *_cpu_and_memory(row), _at_most(row, "gpu", MOST_GPUS, 0), _model(row.text("model", ""))
        )
        for name, row in _by_name(path, rows, "sn", "node").items()
    ]


def read_pods(path: Path, *, timed: bool) -> list[TracePod]:
    """Unless `timed`, the columns of times are neither needed nor read."""
    text = read_file(path)
    rows = read_table(text, str(path), required=_POD_COLUMNS, optional=("gpu_spec", *_TIME_COLUMNS * timed))
    if timed:
        try:
            read_table(text, str(path), required=_POD_COLUMNS + _TIME_COLUMNS)
        except Refusal as refusal:
            raise Refusal(f"{refusal}. A list without times can be played with --fill") from None
    return [
        TracePod(name, _request(row), *(_times(row) if timed else (0.0, None)))
        for name, row in _by_name(path, rows, "name", "pod").items()
    ]


def _by_name(path: Path, rows: Sequence[Row], column: str, what: str) -> dict[str, Row]:
    if not rows:
        raise Refusal(f"{path} lists no {what}s")
    named: dict[str, Row] = {}
    for row in rows:
        first = named.setdefault(name := row.text(column), row)
        if first is not row:
            raise row.refusal(f"the {what} {quote(name)} is on line {first.line} too")
    return named


def _request(row: Row) -> Request:
    devices = _at_most(row, "num_gpu", MOST_GPUS, 0)
    gpu_milli = _at_most(row, "gpu_milli", DEVICE, None if devices else 0)
    if bool(devices) != bool(gpu_milli) and (devices or not row.has("num_gpu")):
        raise row.refusal(f"num_gpu is {devices or 'empty'}, but gpu_milli is {gpu_milli}")
    models = {_model(each) for each in row.text("gpu_spec", "").split("|")} - {""}
    return Request(*_cpu_and_memory(row), devices, gpu_milli if devices else 0, tuple(sorted(models)))


def _times(row: Row) -> tuple[float, float | None]:
    created = round(row.number("creation_time"), TIME_DIGITS)
    if not row.has("deletion_time"):
        return created, None
    if (deleted := round(row.number("deletion_time"), TIME_DIGITS)) < created:
        raise row.refusal(f"deletion_time {deleted:.15g} is before creation_time {created:.15g}")
    return created, deleted - created


def _cpu_and_memory(row: Row) -> tuple[int, int]:
    return _at_most(row, "cpu_milli", limits.AMOUNT), _at_most(row, "memory_mib", limits.AMOUNT // 1000)


def _at_most(row: Row, column: str, most: int, default: int | None = None) -> int:
    if (value := row.integer(column, default)) > most:
        raise row.refusal(f"{column} is {value}, and cannot be more than {most}")
    return value


def _model(text: str) -> str:
    return text.strip().upper()
