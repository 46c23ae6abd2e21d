"""A task's output on its way from a worker to a reader, who asks for each piece. None is stored."""

from apportion.proto.messages.base import Command, Event, Spec
from apportion.proto.messages.queries import Query

PIECE_BYTES = 128 * 2**10
"""The most of each stream in one piece."""
PIECES_AWAITED = 256
"""How many pieces one connection may wait for at once."""
OPEN_LOGS = 10_000
"""How many logs one connection may be part of the way through."""
WAIT_SECONDS = 60.0


class LogPosition(Spec, frozen=True):
    """How many bytes of each stream come before a point."""

    stdout: int = 0
    stderr: int = 0
    run: str = ""
    """The run that these count in. Any other run is read from its start."""


class Output(Spec, frozen=True):
    """A piece of a task's standard output and error."""

    stdout: bytes = b""
    stderr: bytes = b""
    next: LogPosition = LogPosition()
    """Where this piece ends. It may start later than was asked, if the worker has dropped old output."""
    more: bool = False
    """More has been written already."""
    ended: bool = False
    """The run has ended, and this is the last of its output."""
    error: str = ""
    """Why the output cannot be read."""


class ReadLogs(Query[None], frozen=True):
    """Ask for one `LogPiece` of a task's latest run. Only the task's owner or an operator may."""

    request: int
    """The sender's own number for this log. Sent again, it stays with one run until that has `ended`."""
    task_id: str
    framework_id: str | None = None
    """Needed only if several frameworks have a task with this id. A pod's is the empty string."""
    position: LogPosition = LogPosition()
    tail: int | None = None
    """Start no more than this many bytes before the end of each stream."""
    wait: float = 0.0
    """The real seconds to wait for output, if there is none yet."""


class LogPiece(Event, frozen=True):
    """The answer to one `ReadLogs`."""

    request: int
    output: Output
    retry: bool = False
    """The `error` is that the worker is not connected, and it may come back."""


class ServeLogs(Command[None], frozen=True):
    """The agents on this connection keep their tasks' output, and answer `SendLogs`."""


class SendLogs(Event, frozen=True):
    """Asks a worker for one `DeliverLogs`."""

    ticket: int
    run: str
    read: ReadLogs


class DeliverLogs(Command[None], frozen=True):
    """A worker's answer to `SendLogs`."""

    ticket: int
    output: Output
