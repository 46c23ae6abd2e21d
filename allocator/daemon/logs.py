"""The log: readable on a terminal, and one JSON object a line otherwise."""

import os
import select
import sys
from collections import Counter
from contextlib import suppress
from typing import Literal

import structlog
from structlog.typing import Processor

Level = Literal["debug", "info", "warning", "error"]

_MOST_ALIKE = 5
_STDERR = 2


class _LossyWriter:
    """Writes to standard error, and drops lines while its reader is gone or stalled, or its disk full."""

    def __init__(self) -> None:
        self.dropped = 0
        self._unreported = 0
        self._mid_line = False

    def write_line(self, line: str) -> None:
        unreported, self._unreported = self._unreported, 0
        if not self._write(f"{line}\n".encode(errors="backslashreplace")):
            self.dropped += 1
            self._unreported = unreported + 1
        elif unreported:
            log("error", "log lines dropped", count=unreported)

    debug = info = warning = error = write_line

    def _write(self, data: bytes) -> bool:
        data = b"\n" * self._mid_line + data
        with suppress(OSError):
            # A pipe that is ready takes PIPE_BUF bytes without blocking.
            while data and sys.stderr and select.select([], [_STDERR], [], 0)[1]:
                data = data[os.write(_STDERR, data[: select.PIPE_BUF]) :]
                self._mid_line = bool(data)
        return not data


_writer = _LossyWriter()


def dropped_lines() -> int:
    """How many lines of the log could not be written."""
    return _writer.dropped


def configure_logging(level: Level = "info") -> None:
    processors: list[Processor] = [structlog.processors.add_log_level]
    if sys.stderr and sys.stderr.isatty():
        processors.append(structlog.processors.TimeStamper("%H:%M:%S", utc=False))
        # Showing local variables in a traceback could show a secret.
        plain = structlog.dev.plain_traceback
        processors.append(structlog.dev.ConsoleRenderer(repr_native_str=True, exception_formatter=plain))
    else:
        processors.append(structlog.processors.TimeStamper("iso"))
        processors += structlog.processors.format_exc_info, structlog.processors.JSONRenderer()
    structlog.configure(
        processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _writer,
    )


def log(level: Level, event: str, /, **fields: object) -> None:
    """Silent unless the program has configured structlog, so that an embedded daemon prints nothing."""
    if structlog.is_configured():
        getattr(structlog.get_logger(), level)(event, **fields)


def log_notes(notes: list[tuple[str, dict[str, object]]]) -> None:
    """A step can remove 50,000 agents. The first few of a kind say enough, unless they say who did it."""
    seen: Counter[str] = Counter()
    for event, fields in notes:
        seen[event] += "principal" not in fields
        if "principal" in fields or seen[event] <= _MOST_ALIKE:
            log("info", event, **fields)
    for event, count in seen.items():
        if count > _MOST_ALIKE:
            log("info", event, and_more=count - _MOST_ALIKE)
