"""`apportion replay`: play a trace through the allocator."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from apportion.allocator.cli.common.options import Flag
from apportion.allocator.cli.common.output import warn
from apportion.allocator.core.replay.steps import Step, replay as replay_lines
from apportion.proto.codec import to_json
from apportion.proto.errors import Refusal, printable

_MOST_DIFFERENCES = 10


def replay(trace: Path, /, *, check: Flag = False, keep_going: Flag = False) -> None:
    """Play a trace through the allocator, and print one line of JSON with the offers of each op.

    Parameters
    ----------
    trace
        A file with one op a line, such as `apportion serve --record` writes.
    check
        Compare with the offers and inverse offers in the trace. At the first difference, show it and exit
        with 1. Exit with 2 if the trace expects none, so that there is nothing to compare.
    keep_going
        Check, and report every difference. A line that a difference has made impossible is skipped.
    """
    check, compared, differing = check or keep_going, 0, 0
    for step in play(trace, keep_going=keep_going):
        sys.stdout.buffer.write(to_json({"offers": step.offers}) + b"\n")
        compared += step.has_expectation()
        if check and (differences := step.differences()):
            sys.stdout.flush()
            print(_report(f"{trace}, line {step.line}", differences, keep_going), file=sys.stderr)
            differing += 1
            if not keep_going:
                sys.exit(1)
    sys.stdout.flush()
    if differing:
        sys.exit(f"apportion: {trace}: {differing:,} of {compared:,} ops differ")
    if check and not compared:
        print(f"apportion: {trace}: nothing was checked: no op says what offers to expect", file=sys.stderr)
        sys.exit(2)
    if check:
        print(f"{trace}: the offers of all {compared:,} ops match", file=sys.stderr)


def play(trace: Path, last_line: int | None = None, keep_going: bool = False) -> Iterator[Step]:
    step = None
    # Bytes that are not UTF-8 are kept, so that the reader can name their line, or tell that it is torn.
    with trace.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for step in replay_lines(_up_to(last_line, file, trace), str(trace), warn, keep_going):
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


def _report(place: str, differences: list[str], whole: bool) -> str:
    shown = differences if whole else differences[:_MOST_DIFFERENCES]
    lines = [f"apportion: {place}: the offers differ", *map(printable, shown)]
    if len(differences) > len(shown):
        lines.append(f"and {len(differences) - len(shown):,} more, which --keep-going lists")
    return "\n  ".join(lines)
