"""The log: readable on a terminal, and one JSON object a line otherwise."""

import sys
from collections import Counter
from typing import Literal

import structlog
from structlog.typing import Processor

Level = Literal["debug", "info", "warning", "error"]

_MOST_ALIKE = 5


def configure_logging(level: Level = "info") -> None:
    processors: list[Processor] = [structlog.processors.add_log_level]
    if sys.stderr.isatty():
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
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )


def log(level: Level, event: str, /, **fields: object) -> None:
    """Silent unless the program has configured structlog, so that an embedded daemon prints nothing."""
    if structlog.is_configured():
        getattr(structlog.get_logger(), level)(event, **fields)


def log_notes(notes: list[tuple[str, dict[str, object]]]) -> None:
    """One step can remove 50,000 agents. The first few of a kind say enough."""
    seen: Counter[str] = Counter()
    for event, fields in notes:
        seen[event] += 1
        if seen[event] <= _MOST_ALIKE:
            log("info", event, **fields)
    for event, count in seen.items():
        if count > _MOST_ALIKE:
            log("info", event, and_more=count - _MOST_ALIKE)
