"""What a step asks the outside world to do."""

from collections import defaultdict

from msgspec import Struct

from apportion.allocator.master.access import Peer
from apportion.proto.messages.base import Event


class Effects:
    """The writes must be durable before any of the events is sent."""

    __slots__ = ("events", "hang_ups", "jobs", "notes", "writes")

    def __init__(self) -> None:
        self.writes: dict[str, Struct | None] = {}
        """Immutable records by key. None deletes."""
        self.events: defaultdict[Peer, list[Event]] = defaultdict(list)
        self.jobs: list[object] = []
        """Slow work. Each job's result comes back through `Master.answer`."""
        self.notes: list[tuple[str, dict[str, object]]] = []
        """For the log."""
        self.hang_ups: dict[Peer, str] = {}
        """Connections to close, each with why."""
