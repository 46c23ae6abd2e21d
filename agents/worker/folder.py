"""One run's folder, where the worker meets the run's supervisor.

run.json        the task and how it is launched; `retired.json` once the master has its ending
status.jsonl    what the supervisor has seen
orders, news    FIFOs to and from the supervisor, which holds them open for as long as it lives
stdout.OFFSET   the output, and likewise stderr
sandbox/        the task's own directory, which is all that its user can read
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from apportion.agents.worker.launch import HeldGpu, Launch, User
from apportion.agents.worker.supervisor import RECORD, SANDBOX, STATUS, STREAMS
from apportion.proto.codec import from_plain, to_json
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import AgentTask
from apportion.proto.messages.logs import PIECE_BYTES, LogPosition, Output

_RETIRED = "retired.json"
_ORDERS, _NEWS = "orders", "news"

Cause = Literal["kill", "time", "memory", "shutdown"]


class Record(Struct, frozen=True):
    task: AgentTask
    gpus: list[HeldGpu]
    launch: Launch
    version: Literal[1] = 1


class Status(Struct, frozen=True):
    pid: int = 0
    """Of the task's first process, once it has started."""
    birth: str = ""
    supervisor: int = 0
    code: int | None = None
    """Set once all of its processes are gone. A signal's number is negative."""
    stopped: Cause | None = None
    error: str = ""
    """Why it could not be started."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.sandbox = path / SANDBOX

    def create(self, record: Record, user: User) -> None:
        os.mkdir(self.path)
        os.chmod(self.path, 0o711)
        os.mkdir(self.sandbox, 0o700)
        if user.uid != os.geteuid():
            os.chown(self.sandbox, user.uid, user.gid)
        for name in (_ORDERS, _NEWS):
            os.mkfifo(f"{self.path}/{name}", 0o600)
        with open(os.open(f"{self.path}/{RECORD}", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(to_json(record))

    def record(self) -> Record | None:
        """None if it is retired, or was never written whole, in which case nothing was started."""
        try:
            return from_plain(msgspec.json.decode((self.path / RECORD).read_bytes()), Record)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        except Refusal as refusal:
            raise Refusal(f"{self.path / RECORD} is not a run that this release knows: {refusal}") from None

    def retire(self) -> None:
        with suppress(OSError):
            os.rename(f"{self.path}/{RECORD}", f"{self.path}/{_RETIRED}")

    def status(self) -> Status:
        fields = {}
        with suppress(OSError, ValueError), open(f"{self.path}/{STATUS}", "rb") as file:
            for line in file:
                fields.update(json.loads(line))
        return Status(**fields)

    @contextmanager
    def supervisor_fifos(self) -> Iterator[list[int]]:
        """The supervisor's ends. It counts as alive from now, even while they are on their way to it."""
        fifos: list[int] = []
        try:
            for name in (_ORDERS, _NEWS):
                fifos.append(os.open(f"{self.path}/{name}", os.O_RDWR | os.O_NONBLOCK))
            yield fifos
        finally:
            for fifo in fifos:
                os.close(fifo)

    def open_news(self) -> int:
        """It reads as ended exactly when no supervisor lives, which no process id could tell as surely."""
        return os.open(f"{self.path}/{_NEWS}", os.O_RDONLY | os.O_NONBLOCK)

    def order_stop(self, cause: Cause, grace: float | None) -> None:
        """Does nothing if the supervisor has gone."""
        path = f"{self.path}/{_ORDERS}"
        with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as fifo:
            fifo.write(json.dumps({"cause": cause, "grace": grace}).encode() + b"\n")

    def read_output(self, position: LogPosition, tail: int | None) -> Output:
        """The next piece of each stream."""
        try:
            names = os.listdir(self.path)
            (out, out_end, out_more), (err, err_end, err_more) = (
                self._read_stream(names, stream, getattr(position, stream), tail) for stream in STREAMS
            )
        except FileNotFoundError:
            return Output(error="its worker has no logs of it: it never started, or they have been cleared")
        except OSError as error:
            return Output(error=f"its worker cannot read its logs: {error.strerror}")
        return Output(out, err, LogPosition(out_end, err_end, position.run), out_more or err_more)

    def _read_stream(
        self, names: list[str], stream: str, offset: int, tail: int | None
    ) -> tuple[bytes, int, bool]:
        """The bytes, the offset of their end, and whether there are more."""
        starts = sorted(int(name.partition(".")[2]) for name in names if name.startswith(f"{stream}."))
        if not starts:
            return b"", 0, False
        try:
            end = starts[-1] + os.stat(f"{self.path}/{stream}.{starts[-1]}").st_size
            offset = min(end, max(offset, starts[0], 0 if tail is None else end - tail))
            start = max(each for each in starts if each <= offset)
            with open(f"{self.path}/{stream}.{start}", "rb", 0) as file:
                data = os.pread(file.fileno(), PIECE_BYTES, offset - start)
        except FileNotFoundError:  # The supervisor has just dropped it.
            return self._read_stream(os.listdir(self.path), stream, offset, tail)
        return data, offset + len(data), offset + len(data) < end
