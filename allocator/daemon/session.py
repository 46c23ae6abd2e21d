"""One client's two queues: commands on their way to the actor, and events on their way back."""

from typing import Any, Protocol, Self, cast

import trio

from apportion.allocator.daemon.logs import log
from apportion.allocator.master.access import Peer, Principal
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Command, Event, Result
from apportion.proto.messages.frameworks import Offers, Reconcile
from apportion.proto.messages.queries import Query

# A peer waits once its unanswered commands weigh this much, so that a flood takes only its own turn.
_MOST_UNANSWERED = 512


class Call:
    """Where the answer to `Session.call` lands."""

    __slots__ = ("done", "outcome")

    def __init__(self) -> None:
        self.done = trio.Event()
        self.outcome: object = None


ReplyTo = int | Call | None


def is_heavy(command: object) -> bool:
    """Whether a few bytes ask for work and an answer that grow with the cluster."""
    return isinstance(command, Query) or (isinstance(command, Reconcile) and not command.task_ids)


class Inbox(Protocol):
    """Where a session's commands go: the actor."""

    def submit(
        self, session: "Session", command: Command[Any] | Refusal, reply_to: ReplyTo, weight: int
    ) -> None: ...
    def disconnect(self, session: "Session", silent: bool) -> None: ...
    async def until_may_act(self) -> None: ...


class Session(Peer):
    def __init__(self, actor: Inbox, name: str, principal: Principal, max_outbox: int) -> None:
        super().__init__(name, principal)
        self.closed = trio.Event()
        self.backlog = 0
        """The events and offers in the outbox."""
        self._actor = actor
        self._max_outbox = max_outbox
        self._outbox: list[Event] = []
        self._calls: set[Call] = set()
        self.unanswered = 0
        """The weight of its commands that the actor has yet to take up."""
        self._readers = trio.lowlevel.ParkingLot()
        self._senders = trio.lowlevel.ParkingLot()
        self.close_reason: str | None = None
        """Set if it was the daemon that ended it."""

    async def send(self, command: Command[Any] | Refusal, ref: ReplyTo = None, weight: int = 1) -> None:
        """Yields only when it has to wait, so that a burst reaches the actor as one batch.

        A refusal stands for a command that could not be read, and is answered in its turn.
        """
        while self.unanswered >= _MOST_UNANSWERED and not self.closed.is_set():
            await self._senders.park()
        self._check_open()
        if is_heavy(command):
            weight += _MOST_UNANSWERED
        self.unanswered += weight
        self._actor.submit(self, command, ref, weight)

    async def call(self, command: Command[Result]) -> Result:
        """If this is cancelled, the command may apply all the same."""
        call = Call()
        self._calls.add(call)
        try:
            await self.send(command, call)
            await call.done.wait()
        finally:
            self._calls.remove(call)
        await self.until_leading()
        if isinstance(call.outcome, Refusal):
            raise Refusal(str(call.outcome), call.outcome.code)
        return cast(Result, call.outcome)

    async def receive(self) -> list[Event]:
        while not self._outbox and not self.closed.is_set():
            await self._readers.park()
        await self.until_leading()
        if not self._outbox:
            self._check_open()
        events, self._outbox, self.backlog = self._outbox, [], 0
        if self._senders:
            self._senders.unpark_all()
        return events

    async def wait_for_reader(self) -> None:
        """Until what is in the outbox now has been taken."""
        outbox = self._outbox
        while outbox and outbox is self._outbox and not self.closed.is_set():
            await self._senders.park()

    def deliver(self, events: list[Event]) -> None:
        """However large, one step's events are taken, provided the peer has kept up with earlier ones."""
        if self.closed.is_set():
            return
        if self.backlog > self._max_outbox:
            problem = f"the client fell more than {self._max_outbox} events and offers behind"
            log("warning", "client evicted", peer=self.name, cause=problem)
            self._outbox = []
            self.close(problem)
            return
        self._outbox += events
        self.backlog += sum([len(event.offers) if type(event) is Offers else 1 for event in events])
        self._readers.unpark_all()

    def make_room(self, answered: int) -> None:
        self.unanswered -= answered
        self._senders.unpark_all()

    def close(self, reason: str | None = None, *, silent: bool = False) -> None:
        """Commands already sent still apply. Then its frameworks and agents are disconnected."""
        if self.closed.is_set():
            return
        self.closed.set()
        self.close_reason = reason
        for call in self._calls:
            if not call.done.is_set():
                call.outcome = self._gone()
                call.done.set()
        self._readers.unpark_all()
        self._senders.unpark_all()
        self._actor.disconnect(self, silent)

    async def aclose(self) -> None:
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def until_leading(self) -> None:
        """Nothing may leave a daemon whose lease could have ended, however long ago it was decided."""
        await self._actor.until_may_act()

    def _check_open(self) -> None:
        if self.closed.is_set():
            raise self._gone()

    def _gone(self) -> Refusal:
        return Refusal(self.close_reason or "the connection is closed", "unavailable")
