"""Slurm's accounts, as `sacct --parsable2` prints them."""

import re
from collections import Counter
from collections.abc import Iterable

from apportion.bench.simulate.readers.table import (
    priority_of,
    role_of,
    seconds_between,
    spreadsheet_days,
    with_left_out,
)
from apportion.bench.simulate.trace import MOST_GPUS, Job, JobList, Request
from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.resources.amounts import DEVICE
from apportion.proto.tables.columns import Column, Layout, columns, remap
from apportion.proto.tables.reading import read_table
from apportion.proto.tables.rows import Row

_COMMAND = "sacct --parsable2 --format=JobID,Account,Submit,Start,Elapsed,Timelimit,AllocTRES"
_LAYOUT: Layout = {
    "name": columns("JobID", "JobIDRaw"),
    "submit": columns("Submit"),
    "start": columns("Start"),
    "end": columns("End"),
    "duration": columns("ElapsedRaw", "Elapsed"),
    "limit": (Column("TimelimitRaw", "min"), Column("Timelimit", "min")),
    "tres": columns("AllocTRES", "ReqTRES"),
    "cpus": columns("AllocCPUS", "NCPUS", "ReqCPUS"),
    "nodes": columns("AllocNodes", "NNodes", "ReqNodes"),
    "memory": columns("ReqMem"),
    "gres": columns("AllocGRES", "ReqGRES"),
    "role": columns("Account"),
    "priority": (),  # Slurm's own changes as a job waits, and already holds its fair share.
}
_RAW_HEADER = re.compile(r"\bSubmit\||\|Submit\b")
_UNSET = ("", "unknown", "unlimited", "partition_limit", "invalid")
_AMOUNT = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)([kmgtp]?)([cn?]?)")
_GRES = re.compile(r"gpu(?::[^:,]*)?:([0-9]{1,9})")
_MINUTES_AND_SECONDS = re.compile(r"([0-9]{1,2}):([0-9]{2})")


def read_sacct(text: str, source: str, mappings: Iterable[str] = ()) -> JobList:
    layout = remap(_LAYOUT, mappings)
    try:
        # sacct quotes nothing, and a job's name may hold a lone quotation mark. A spreadsheet's copy differs.
        table = read_table(
            text, source, layout, ("name", "submit"), quoted=not _RAW_HEADER.search(text[:10_000])
        )
        if table.fields.isdisjoint(("tres", "cpus")):
            raise table.refusal("the header lacks AllocTRES or AllocCPUS")
        if "duration" not in table.fields and not table.fields >= {"start", "end"}:
            raise table.refusal("the header lacks Elapsed, or Start and End")
    except Refusal as refusal:
        raise Refusal(f"{refusal}. This prints what is needed: {_COMMAND}") from None
    # A name such as 17.batch is that of a step within a job.
    rows = [row for row in table.rows if "." not in row.text("name")]
    runs: Counter[str] = Counter()
    jobs = []
    for row in rows:
        if ("start" not in table.fields or _is_set(row, "start")) and (job := _job(row)):
            runs[job.name] += 1  # A job that was requeued has a row for each run.
            jobs.append(job if runs[job.name] == 1 else job._replace(name=f"{job.name}#{runs[job.name]}"))
    return with_left_out(jobs, len(rows), source, spreadsheet_days(jobs, table))


def _job(row: Row) -> Job | None:
    duration = 0.0
    if _is_set(row, "duration"):
        duration = _seconds(row, "duration")
    elif _is_set(row, "end"):
        duration = seconds_between(row, "start", "end")
    request, nodes = _request(row)
    if not (duration and request.cpu_milli):
        return None
    name = row.text("name")
    whole, plus, _ = name.partition("+")  # 17+0 and 17+1 are the parts of one heterogeneous job.
    limit = _seconds(row, "limit") if _is_set(row, "limit") else None
    gang = whole if plus else ""
    return Job(
        name,
        request,
        row.time("submit"),
        duration,
        limit or None,
        role_of(row),
        priority_of(row),
        gang,
        nodes,
    )


def _request(row: Row) -> tuple[Request, int]:
    """What the job had, split evenly over its nodes, and how many those were."""
    tres = {
        name.strip(): value
        for name, _, value in (item.partition("=") for item in row.text("tres", "").split(","))
    }

    def amount(name: str, field: str) -> tuple[float, str]:
        field, text = ("tres", tres[name]) if name in tres else (field, row.text(field, "0"))
        if not (match := _AMOUNT.fullmatch(text.strip().casefold())):
            raise row.bad(field, "is not as sacct writes it")
        # Slurm's prefixes are binary, and its memory is in MiB.
        return float(match[1]) * 1024 ** " kmgtp".index(match[2] or ("m" if name == "mem" else " ")), match[3]

    cpus, nodes = amount("cpu", "cpus")[0], max(1, round(amount("node", "nodes")[0]))
    memory, each = amount("mem", "memory")
    memory *= {"c": cpus, "n": nodes}.get(each, 1)
    kinds = ["gres/gpu"] if "gres/gpu" in tres else [name for name in tres if name.startswith("gres/gpu:")]
    gpus = sum(amount(kind, "tres")[0] for kind in kinds) or sum(
        map(int, _GRES.findall(row.text("gres", "")))
    )
    devices = -(-round(gpus) // nodes)
    if nodes > limits.PENDING_PODS or devices > MOST_GPUS or max(cpus * 1000, memory / 2**10) > limits.AMOUNT:
        raise row.refusal("the job is too large")
    return Request(
        round(cpus * 1000) // nodes, round(memory) // nodes, devices, DEVICE * bool(devices)
    ), nodes


def _seconds(row: Row, field: str) -> float:
    if match := _MINUTES_AND_SECONDS.fullmatch(row.text(field)):
        return 60 * int(match[1]) + int(match[2])
    return row.duration(field)


def _is_set(row: Row, field: str) -> bool:
    return row.text(field, "").casefold() not in _UNSET
