"""What every scenario needs of the cluster that a suite runs on."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import NamedTuple

import trio

from apportion.bench.perf.schedulers import Scheduler
from apportion.bench.perf.submitters import Submitter
from apportion.bench.perf.suite import Suite
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod
from apportion.proto.resources import Resources
from apportion.proto.selectors import untolerated

_LEAST_CLEAN_UP_SECONDS = 120.0


class ReadyNode(NamedTuple):
    name: str
    total: Resources
    used: Resources


class Lab(ABC):
    caveat: str
    """Whose results these are. Every chart and log says it."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.name = f"perf-{secrets.token_hex(3)}"
        """Starts the name of all that the suite creates, so that it never meets anyone else's."""
        self.place = ""
        """What the cluster is, as the subject of a sentence."""
        self.schedulers: dict[str, Scheduler] = {}
        self.stopping = False
        self.clean_up_seconds = max(suite.common.max_wait_seconds, _LEAST_CLEAN_UP_SECONDS)
        self._wait = trio.CancelScope()

    def stop(self) -> None:
        """End the case under way as if its time were up."""
        self.stopping = True
        self._wait.cancel()

    @contextmanager
    def at_most(self, seconds: float) -> Iterator[None]:
        self._wait = trio.move_on_after(0 if self.stopping else seconds)
        with self._wait:
            yield

    def why_lost(self) -> str:
        """Empty unless the cluster is out of reach for good."""
        return ""

    @abstractmethod
    async def ready_nodes(self) -> list[ReadyNode]:
        """Those that the suite's pods may use."""

    @abstractmethod
    def submitter(self, scheduler: Scheduler, role: str) -> AbstractAsyncContextManager[Submitter]:
        """What it has submitted is removed on leaving, whatever has happened."""


def admits(node: AgentSpec, pod: Pod) -> bool:
    tolerated = all(each.effect == "PreferNoSchedule" for each in untolerated(node.taints, pod.tolerations))
    return tolerated and not node.cordoned and pod.node_selector.items() <= node.labels.items()
