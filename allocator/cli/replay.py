"""`apportion replay`: play a trace through the allocator."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apportion.allocator.cli.output import warn
from apportion.allocator.core.trace.replay import Step, replay as replay_lines
from apportion.proto.codec import to_json
from apportion.proto.errors import Refusal, printable

_MOST_DIFFERENCES = 10


def replay(
    trace: Path, /, *, check: Annotated[bool, Parameter(negative="", show_default=False)] = False
) -> None:
    """Play a trace through the allocator, and print one line of JSON with the offers of each op.

    Parameters
    ----------
    trace
        A file with one op a line, such as `apportion serve --record` writes.
    check
        Compare with the offers in the trace. At the first difference, show it and exit with 1.
    """
    compared = 0
    for step in play(trace):
        sys.stdout.buffer.write(to_json({"offers": step.offers}) + b"\n")
        if check and (differences := step.differences()):
            sys.stdout.flush()
            sys.exit(_report(f"{trace}, line {step.line}", differences))
        compared += step.op.offers is not None
    sys.stdout.flush()
    if check:
        verdict = (
            f"the offers of all {compared:,} ops match" if compared else "no op says what offers to expect"
        )
        print(f"{trace}: {verdict}", file=sys.stderr)


def play(trace: Path, last_line: int | None = None) -> Iterator[Step]:
    step = None
    # Bytes that are not UTF-8 are kept, so that the reader can name their line, or tell that it is torn.
    with trace.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for step in replay_lines(_up_to(last_line, file, trace), str(trace), warn):
            yield step
    if step is None:
        raise Refusal(f"{trace} holds no ops")


def _up_to(last_line: int | None, lines: Iterable[str], trace: Path) -> Iterator[str]:
    number = 0
    for number, line in enumerate(lines, 1):
        yield line
        if number == last_line:
            return
    if last_line is not None:
        raise Refusal(f"{trace} has no line {last_line}: it ends at line {number}")


def _report(place: str, differences: list[str]) -> str:
    lines = [f"apportion: {place}: the offers differ", *map(printable, differences[:_MOST_DIFFERENCES])]
    if len(differences) > _MOST_DIFFERENCES:
        lines.append(f"and {len(differences) - _MOST_DIFFERENCES:,} more")
    return "\n  ".join(lines)
