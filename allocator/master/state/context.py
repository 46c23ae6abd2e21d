"""What every owner of state works with: the books, the time, and the effects of the present step."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Protocol

from msgspec import Struct

from apportion.allocator.core import Allocator
from apportion.allocator.master.access import Peer
from apportion.allocator.master.effects import Effects
from apportion.allocator.master.records import Agent, Task
from apportion.allocator.master.slices import Slices
from apportion.proto.durations import to_nanos, to_seconds
from apportion.proto.messages.agents import AgentTask
from apportion.proto.messages.base import Event
from apportion.proto.messages.changes import Change
from apportion.proto.messages.why import KeptRoom
from apportion.proto.resources import Resources
from apportion.proto.timers import Timer, Timers


@dataclass(frozen=True)
class Timeouts:
    """In seconds of allocator time."""

    offer: float | None = None
    agent: float = 75.0
    recovery: float = 30.0


class PodListener(Protocol):
    """What the rest of the master tells the pods' side, and asks of it."""

    def agent_changed(self, agent: Agent) -> None: ...
    def agent_removed(self, agent: Agent) -> None: ...
    def task_changed(self, task: Task, message: str) -> None: ...
    def adopt(self, agent: Agent, brought: AgentTask, run: str, owner: str) -> None: ...
    def quota_changed(self) -> None: ...
    def taken_on(self, agent: Agent) -> Resources: ...
    def deserved_shares(self) -> dict[str, float]: ...
    def nominated(self) -> int: ...
    def kept_room(self, agent_ids: Collection[str] | None = None, role: str = "") -> list[KeptRoom]: ...


class Context:
    pods: PodListener

    def __init__(
        self, allocator: Allocator, timeouts: Timeouts, epoch: int, durable: bool, manual_clock: bool
    ) -> None:
        self.allocator = allocator
        self.timeouts = timeouts
        self.epoch = epoch
        self.durable = durable
        """False where nothing is stored, so that records need not be built."""
        self.manual_clock = manual_clock
        self.now = self.started_at = allocator.now
        self.seconds = to_seconds(self.now)
        """`now`, as messages give it."""
        self.effects = Effects()
        self.timers = Timers()
        self.counters: Counter[str] = Counter()
        self.serials = count(1)
        self.watchers: dict[Peer, None] = {}
        self._deferred: deque[Slices[None]] = deque()

    def set_time(self, now: int) -> None:
        self.allocator.set_time(now)
        self.now, self.seconds = now, to_seconds(now)

    def after(self, seconds: float, action: Callable[[], None]) -> Timer:
        return self.timers.set(self.now + to_nanos(seconds), action)

    def defer(self, work: Slices[None]) -> None:
        """Long work that no client waits for. Each piece is finished before the next is begun."""
        self._deferred.append(work)

    @property
    def has_deferred(self) -> bool:
        return bool(self._deferred)

    def continue_deferred(self) -> None:
        work = self._deferred.popleft()
        if next(work, "finished") is None:
            self._deferred.appendleft(work)

    def send(self, peer: Peer | None, event: Event) -> None:
        """An event for someone who is not connected is dropped."""
        if peer is not None:
            peer.events_sent += 1
            self.effects.events[peer].append(event)

    def hang_up(self, peer: Peer, why: str) -> None:
        """Have its connection closed."""
        self.effects.hang_ups[peer] = why

    def watch(self, peer: Peer, watching: bool) -> None:
        if watching:
            self.watchers[peer] = None
        else:
            self.watchers.pop(peer, None)

    def publish(self, change: Change) -> None:
        for peer in self.watchers:
            self.send(peer, change)

    def store(self, key: str, record: Struct | None) -> None:
        if self.durable:
            self.effects.writes[key] = record

    def note(self, event: str, **fields: object) -> None:
        self.effects.notes.append((event, fields))

    def new_uuid(self) -> bytes:
        return (self.epoch << 64 | next(self.serials)).to_bytes(16)

    def take_effects(self, keep_for: Iterable[Peer] = ()) -> Effects:
        effects, self.effects = self.effects, Effects()
        self.effects.events.update(
            {peer: effects.events.pop(peer) for peer in keep_for if peer in effects.events}
        )
        return effects

    def resume_effects(self, earlier: Effects) -> None:
        """Put a predecessor's last effects ahead of those of the start."""
        earlier.writes |= self.effects.writes
        earlier.notes += self.effects.notes
        self.effects = earlier

    def capture(self, save: Callable[[], None]) -> dict[str, Struct | None]:
        """What `save` would write, whether or not there is a store."""
        before, self.durable, self.effects = (self.durable, self.effects), True, Effects()
        save()
        writes, (self.durable, self.effects) = self.effects.writes, before
        return writes
