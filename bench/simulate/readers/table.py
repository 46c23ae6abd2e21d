"""A CSV file of jobs: in the layout of Alibaba's `cluster-trace-gpu-v2023`, or in the user's own."""

from collections.abc import Iterable

from apportion.agents.simulators.inventory import CPU_COLUMNS, MEMORY_COLUMNS
from apportion.bench.simulate.trace import MOST_GPUS, TIME_DIGITS, Job, JobList, Request
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.names import DEFAULT_ROLE, check_role
from apportion.proto.resources.amounts import DEVICE
from apportion.proto.tables.columns import BYTE_UNITS, CPU_UNITS, GPU_UNITS, Layout, columns, remap
from apportion.proto.tables.reading import Table, read_table
from apportion.proto.tables.rows import Row

_MOST_BYTES = limits.AMOUNT // 1000 * 2**20
_LAYOUT: Layout = {
    "name": columns("name", "job", "job_id", "id"),
    "cpus": CPU_COLUMNS,
    "memory": MEMORY_COLUMNS,
    "gpus": columns("num_gpu", "gpus", "gpu"),
    "gpu_milli": columns("gpu_milli"),
    "models": columns("gpu_spec", "models"),
    "submit": columns("creation_time", "submit", "submit_time"),
    "start": columns("start", "start_time"),
    "end": columns("deletion_time", "end", "end_time"),
    "duration": columns("duration", "runtime", "run_time"),
    "limit": columns("time_limit", "max_runtime"),
    "role": columns("role", "queue"),
    "priority": columns("priority"),
    "gang": columns("gang"),
    "replicas": columns("replicas"),
}


def read_job_table(text: str, source: str, mappings: Iterable[str] = (), *, timed: bool = True) -> JobList:
    """Unless `timed`, only names and requests are needed or read."""
    layout = remap(_LAYOUT, mappings)
    try:
        table = read_table(text, source, layout, required=("name", "cpus", "memory"))
    except Refusal as refusal:
        if "header" not in str(refusal):
            raise
        hint = "For Slurm's accounts, use --sacct" if "JobID" in text[:1000] else "Map yours with --column"
        raise Refusal(f"{refusal}. {hint}") from None
    rows = table.by_name("name", "pod")
    if not timed:
        jobs = [Job(name, _request(row, table), replicas=_replicas(row)) for name, row in rows.items()]
        return JobList(jobs, table.warnings())

    ends = not table.fields.isdisjoint(("end", "duration"))
    lacks = {"creation_time": "submit" not in table.fields, "deletion_time or duration": not ends}
    if missing := ", ".join(name for name, lacking in lacks.items() if lacking):
        raise table.refusal(
            f"the header lacks {missing}. Map yours with --column, or play a list without times with --fill"
        )
    jobs = [_job(name, row, table) for name, row in rows.items() if not _never_ran(row, table)]
    _check_gangs(jobs, rows)
    return with_left_out(jobs, len(rows), source, table.warnings() + spreadsheet_days(jobs, table))


def with_left_out(jobs: list[Job], listed: int, source: str, warnings: list[str]) -> JobList:
    if not jobs:
        raise Refusal(f"{source} lists no job that ran")
    left_out = f"{source}: {listed - len(jobs):,} of {listed:,} jobs never ran, and are left out"
    return JobList(jobs, warnings + [left_out] * (len(jobs) < listed))


def spreadsheet_days(jobs: list[Job], table: Table) -> list[str]:
    """A warning, if the times could be the numbers by which a spreadsheet counts days from 2000 to 2100."""
    if not (any(job.arrival % 1 for job in jobs) and all(36_526 < job.arrival < 73_051 for job in jobs)):
        return []
    column = table.rows[0].column("submit")
    advice = f"times are read as seconds; if they are days, map them as in submit={column.header}:d"
    return [] if column.unit else [f"{table.source}: {advice}"]


def role_of(row: Row) -> str:
    role = "-".join(row.text("role", DEFAULT_ROLE).split())
    try:
        check_role(role)
    except Refusal as refusal:
        raise row.refusal(str(refusal)) from None
    return role


def priority_of(row: Row) -> int:
    if not -(2**31) <= (priority := row.integer("priority", 0, signed=True)) < 2**31:
        raise row.bad("priority", "does not fit in 32 bits")
    return priority


def seconds_between(row: Row, first: str, second: str) -> float:
    if (seconds := round(row.time(second) - row.time(first), TIME_DIGITS)) < 0:
        raise row.bad(second, f"is before {row.column(first).header} {quote(row.text(first))}")
    return seconds


def _job(name: str, row: Row, table: Table) -> Job:
    duration = None
    if row.has("duration"):
        duration = round(row.duration("duration"), TIME_DIGITS)
    elif row.has("end"):
        duration = seconds_between(row, "start" if row.has("start") else "submit", "end")
    limit = round(row.duration("limit"), TIME_DIGITS) if row.has("limit") else 0
    arrival = round(row.time("submit"), TIME_DIGITS)
    return Job(
        name,
        _request(row, table),
        arrival,
        duration,
        limit or None,
        role_of(row),
        priority_of(row),
        row.text("gang", ""),
        _replicas(row),
    )


def _never_ran(row: Row, table: Table) -> bool:
    return "start" in table.fields and not (row.has("start") or row.has("duration"))


def _request(row: Row, table: Table) -> Request:
    cpu_milli = _at_most(row, "cpus", row.amount("cpus", CPU_UNITS), limits.AMOUNT)
    memory = _at_most(row, "memory", row.amount("memory", BYTE_UNITS), _MOST_BYTES)
    models = {each.strip().upper() for each in row.text("models", "").split("|")} - {""}
    gpus = _gpus_by_device(row) if "gpu_milli" in table.fields else _gpus_in_all(row)
    return Request(cpu_milli, memory, *gpus, tuple(sorted(models)))


def _gpus_by_device(row: Row) -> tuple[int, int]:
    devices = _at_most(row, "gpus", row.integer("gpus", 0), MOST_GPUS)
    gpu_milli = _at_most(row, "gpu_milli", row.integer("gpu_milli", None if devices else 0), DEVICE)
    if bool(devices) != bool(gpu_milli) and (devices or not row.has("gpus")):
        raise row.refusal(f"num_gpu is {devices or 'empty'}, but gpu_milli is {gpu_milli}")
    return devices, gpu_milli if devices else 0


def _gpus_in_all(row: Row) -> tuple[int, int]:
    milli = _at_most(row, "gpus", row.amount("gpus", GPU_UNITS), MOST_GPUS * DEVICE) if row.has("gpus") else 0
    if milli > DEVICE and milli % DEVICE:
        raise row.bad("gpus", "is neither a part of one GPU nor a whole number")
    return -(-milli // DEVICE), min(milli, DEVICE)


def _replicas(row: Row) -> int:
    if not 1 <= (replicas := row.integer("replicas", 1)) <= limits.PENDING_PODS:
        raise row.bad("replicas", f"must be from 1 to {limits.PENDING_PODS:,}")
    return replicas


def _at_most(row: Row, field: str, value: float, most: int) -> int:
    if value > most:
        raise row.bad(field, "is too large" if most > MOST_GPUS else f"cannot be more than {most}")
    return round(value)


def _check_gangs(jobs: list[Job], rows: dict[str, Row]) -> None:
    firsts: dict[str, Job] = {}
    for job in jobs:
        if job.gang and (first := firsts.setdefault(job.gang, job)).role != job.role:
            raise rows[job.name].bad("gang", f"is in another role on line {rows[first.name].line}")
