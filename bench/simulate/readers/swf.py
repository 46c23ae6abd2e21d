"""A job log in the Standard Workload Format of the Parallel Workloads Archive."""

import re

from apportion.bench.simulate.readers.table import with_left_out
from apportion.bench.simulate.trace import Job, JobList, Node, Request
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.names import DEFAULT_ROLE
from apportion.proto.resources import Resources

MOST_PROCESSORS = limits.AMOUNT // 1000
_FIELDS = 18
# The format counts its fields from 1.
_NUMBER, _SUBMIT, _RUN_TIME, _GIVEN, _ASKED, _TIME_ASKED, _STATUS = 1, 2, 4, 5, 8, 9, 11
_ROLE_FIELDS = {"user": 12, "group": 13, "queue": 15, "partition": 16}
_PARTIAL_RUNS = (2, 3, 4)
"""The statuses of lines that repeat a part of a job, which also has a line for the whole."""
_NUMERIC = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]*)?")


def read_swf(text: str, source: str, role_by: str | None = None) -> JobList:
    if role_by is not None and (role_by := role_by.casefold()) not in _ROLE_FIELDS:
        raise Refusal(f"with --swf, --role-by must be one of {', '.join(_ROLE_FIELDS)}, not {quote(role_by)}")
    lines: dict[str, int] = {}
    jobs = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (cells := line.partition(";")[0].split()):
            continue
        fields = _numbers(cells, f"{source}, line {number}")
        if fields[_STATUS] in _PARTIAL_RUNS:
            continue
        name = f"{fields[_NUMBER]:.0f}"
        if lines.setdefault(name, number) != number:
            raise Refusal(f"{source}, line {number}: job {name} is on line {lines[name]} too")
        processors = round(fields[_ASKED] if fields[_ASKED] > 0 else fields[_GIVEN])
        if processors > MOST_PROCESSORS:
            raise Refusal(f"{source}, line {number}: job {name} is too large", "limit")
        if processors > 0 and fields[_RUN_TIME] > 0 and fields[_SUBMIT] >= 0:
            limit = fields[_TIME_ASKED] if fields[_TIME_ASKED] > 0 else fields[_RUN_TIME]
            owner = fields[_ROLE_FIELDS[role_by]] if role_by else -1
            role = f"{role_by}-{owner:.0f}" if owner >= 0 else DEFAULT_ROLE
            jobs.append(
                Job(name, Request(processors * 1000), fields[_SUBMIT], fields[_RUN_TIME], limit, role)
            )
    return with_left_out(jobs, len(lines), source, [])


def read_machine(text: str, source: str, processors: int | None) -> Node:
    """The whole machine as one node, on which a job is one pod.

    A job may take any processors, so that is the same as a gang of one-CPU pods, at any size of machine.
    """
    for name in ("MaxProcs", "MaxNodes"):
        if processors is None and (
            match := re.search(rf"; *{name} *:[ \t]*([1-9][0-9]{{0,15}})", text, re.I)
        ):
            processors = int(match[1])
    if processors is None:
        raise Refusal(f"{source} has neither MaxProcs nor MaxNodes in its header: give --processors")
    if not 1 <= processors <= MOST_PROCESSORS:
        raise Refusal(f"there must be from 1 to {MOST_PROCESSORS:,} processors, not {processors}")
    return Node.of(AgentSpec("machine", Resources.parse(f"cpus:{processors}")))


def _numbers(cells: list[str], place: str) -> dict[int, float]:
    if len(cells) < _FIELDS:
        raise Refusal(
            f"{place}: a job has {_FIELDS} numbers with spaces between, and this line has {len(cells)}."
            " Other lines must start with ';'"
        )
    numbers = {}
    for field, cell in enumerate(cells[:_FIELDS], 1):
        if not _NUMERIC.fullmatch(cell):
            raise Refusal(f"{place}: field {field}, {quote(cell)}, is not a number")
        numbers[field] = float(cell)
    return numbers
