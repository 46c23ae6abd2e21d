"""Standard output and error that outlast their readers, as with `| head`.

Once a reader has gone, what is written is dropped. So a command runs on to its own exit code, where an
error in mid-write would hide a failure behind a traceback, or behind a success.
"""

import io
import os
import select
import sys
from typing import Any, TextIO

STDOUT, STDERR = 1, 2
_gone: set[int] = set()


def write_all(stream: int, data: bytes) -> None:
    """Unbuffered, so that a thread which is stuck in it holds no lock."""
    rest = memoryview(data)
    while rest and stream not in _gone:
        try:
            rest = rest[os.write(stream, rest) :]
        except BlockingIOError:  # Whoever shares the pipe has made it non-blocking.
            select.select([], [stream], [])
        except OSError as error:
            _gone.add(stream)
            # A full disk is a failure, but there is nowhere to say that standard error has one.
            if stream == STDOUT and not isinstance(error, ConnectionError):
                raise


class _Outlasting(io.FileIO):
    def write(self, data: Any) -> int:
        write_all(self.fileno(), data)
        return len(data)


def outlast_readers() -> None:
    # A stream that was closed from the start would give its number to the next file or socket.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdout, sys.stderr = _reopened(STDOUT, sys.stdout), _reopened(STDERR, sys.stderr)


def reader_has_gone() -> bool:
    """For a command that would otherwise print for ever."""
    return STDOUT in _gone


def _reopened(number: int, old: TextIO | None) -> TextIO:
    by_line = number == STDERR or os.isatty(number) or getattr(old, "write_through", False)
    buffer = io.BufferedWriter(_Outlasting(number, "w", closefd=False))
    return io.TextIOWrapper(buffer, old.encoding if old else None, "backslashreplace", line_buffering=by_line)
