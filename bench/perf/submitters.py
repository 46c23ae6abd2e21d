"""How far each pod has come, whoever schedules it. Times are on this process's clock."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import trio

from apportion.bench.perf.suite import Deployment
from apportion.proto.messages.pods import Pod

POLL_SECONDS = 0.02


@dataclass(slots=True)
class PodRecord:
    id: str
    deployment: Pod
    submitted: float
    accepted: float | None = None
    bound: float | None = None
    running: float | None = None
    node: str = ""
    ending: str = ""


class Submitter(ABC):
    """Gets pods running under one scheduler, and notes how far each has come."""

    def __init__(self) -> None:
        self.records: dict[str, PodRecord] = {}
        self.bound = self.running = self.ended = self.stillborn = 0

    @abstractmethod
    async def deploy(self, deployments: Sequence[Deployment]) -> None:
        """One after another."""

    async def refine_times(self) -> None:  # noqa: B027
        """Called once the waiting is over."""

    @abstractmethod
    async def why_waiting(self, record: PodRecord) -> str: ...

    def _note_accepted(self, records: list[PodRecord]) -> None:
        now = trio.current_time()
        for record in records:
            record.accepted = record.accepted or now

    def _note_bound(self, record: PodRecord, node: str, now: float) -> None:
        if record.bound is None:
            record.accepted, record.bound, record.node = record.accepted or now, now, node
            self.bound += 1

    def _note_running(self, record: PodRecord, now: float) -> None:
        if record.running is None:
            record.running = now
            self.running += 1

    def _note_ended(self, record: PodRecord, state: str, message: str) -> None:
        if not record.ending:
            record.ending = f"{state}: {message}" if message else state
            self.ended += 1
            self.stillborn += record.running is None
