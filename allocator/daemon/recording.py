"""The file behind `--record`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from apportion.allocator.daemon.logs import log
from apportion.proto.errors import Refusal


class Recording:
    """Gathers a step's lines and writes them together. A full disk ends the trace, not the daemon."""

    def __init__(self, file: BinaryIO) -> None:
        self._file: BinaryIO | None = file
        self._lines: list[bytes] = []

    def add(self, line: bytes) -> None:
        self._lines.append(line if line.endswith(b"\n") else line + b"\n")

    def flush(self) -> None:
        try:
            if self._file is not None and self._lines:
                self._file.writelines(self._lines)
                self._file.flush()
        except OSError as error:
            log("error", "recording stopped", cause=str(error))
            self._file = None
        self._lines.clear()


@contextmanager
def open_recording(path: Path | None) -> Iterator[Recording | None]:
    if path is None:
        yield None
        return
    try:
        _set_aside(path)
        file = path.open("wb")
    except OSError as error:
        raise Refusal(f"cannot record to {path}: {error.strerror}") from None
    recording = Recording(file)
    try:
        yield recording
    finally:
        recording.flush()
        with suppress(OSError):
            file.close()


def _set_aside(path: Path) -> None:
    """The trace of a crash is the one most wanted, and a restart must not write over it."""
    if path.is_file() and path.stat().st_size:
        spares = (path.with_name(f"{path.name}.{number}") for number in count(1))
        kept = path.rename(next(spare for spare in spares if not spare.exists()))
        log("info", "earlier trace kept", path=str(kept))
