"""All of the master's state. The other modules are functions over it."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

from msgspec import Struct
from sortedcontainers import SortedDict

from apportion.allocator.core import Allocator
from apportion.allocator.master.access import Peer
from apportion.allocator.master.effects import Effects
from apportion.allocator.master.records import Agent, Framework, RunningExecutor, Task
from apportion.allocator.master.stored import StoredAgent
from apportion.allocator.master.timers import Timer, Timers
from apportion.proto import limits
from apportion.proto.durations import to_nanos
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.base import Event
from apportion.proto.messages.offers import Window
from apportion.proto.messages.operators import Maintenance
from apportion.proto.messages.queries import TaskView

if TYPE_CHECKING:
    from apportion.allocator.master.pods.desk import PodDesk


@dataclass(frozen=True)
class Timeouts:
    """In seconds of allocator time."""

    offer: float | None = None
    agent: float = 75.0
    recovery: float = 30.0


class Cluster:
    pods: "PodDesk"

    def __init__(self, allocator: Allocator, timeouts: Timeouts, epoch: int, durable: bool) -> None:
        self.allocator = allocator
        self.timeouts = timeouts
        self.epoch = epoch
        self.durable = durable
        """False where nothing is stored, so that records need not be built."""
        self.effects = Effects()
        self.timers = Timers()
        self.counters: Counter[str] = Counter()

        self.frameworks: SortedDict[str, Framework] = SortedDict()
        self.framework_serials: Iterator[int] = count(1)
        self.removed_frameworks: dict[str, None] = {}
        """The most recent ids, oldest first."""

        self.agents: SortedDict[str, Agent] = SortedDict()
        self.absent: set[str] = set()
        """Agents without a connection."""
        self.deactivated: set[str] = set()
        self.departed: dict[str, StoredAgent] = {}
        """Removed agents that have reservations, volumes or a deactivation to come back to."""
        self.awaited: set[str] = set()
        """Agents that the store knows and that have not returned since the start. Their tasks are unknown."""
        self.hold_back_above: int | None = None
        """While offers are held back: how many agents may still be awaited when they resume."""
        self.drained: list[Agent] = []
        """Emptied during this step, and to be removed at its end."""

        self.tasks: SortedDict[int, Task] = SortedDict()
        """Those underway, by serial."""
        self.ended_tasks: deque[TaskView] = deque(maxlen=limits.ENDED_TASKS)
        self.task_states: Counter[str] = Counter()
        self.serials: Iterator[int] = count(1)
        self.executors: dict[tuple[str, str, str], RunningExecutor] = {}
        """By agent id, framework id and executor id."""

        self.schedule: list[Maintenance] = []
        self.unavailable: dict[str, Window] = {}
        """The schedule, by lower-case hostname."""
        self.down: set[str] = set()
        self.allowed: frozenset[str] | None = None

    @property
    def now(self) -> int:
        return self.allocator.now

    def after(self, seconds: float, action: Callable[[], None]) -> Timer:
        return self.timers.set(self.now + to_nanos(seconds), action)

    def send(self, peer: Peer | None, event: Event) -> None:
        """An event for someone who is not connected is dropped."""
        if peer is not None:
            peer.events_sent += 1
            self.effects.events[peer].append(event)

    def store(self, key: str, record: Struct | None) -> None:
        if self.durable:
            self.effects.writes[key] = record

    def note(self, event: str, **fields: object) -> None:
        self.effects.notes.append((event, fields))

    def allows(self, agent: Agent) -> bool:
        return self.allowed is None or agent.info.hostname in self.allowed

    def agent(self, agent_id: str) -> Agent:
        if agent_id not in self.agents:
            raise Refusal(f"there is no agent {quote(agent_id)}", "unknown")
        return self.agents[agent_id]

    def framework(self, framework_id: str) -> Framework:
        if framework_id not in self.frameworks:
            raise Refusal(f"there is no framework {quote(framework_id)}", "unknown")
        return self.frameworks[framework_id]
