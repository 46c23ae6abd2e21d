"""One subscription: what a framework has been told, and what it can say."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, Protocol

import trio
from msgspec.structs import replace

from apportion.agents.concurrency import Bell
from apportion.proto import limits
from apportion.proto.codec import from_plain, to_plain
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages import frameworks as said
from apportion.proto.messages.base import Command
from apportion.proto.messages.frameworks import DEFAULT_REFUSE_SECONDS, FrameworkEvent, FrameworkSpec
from apportion.proto.messages.offers import InverseOffer, Offer
from apportion.proto.messages.operations import Launch, LaunchGroup, Operation
from apportion.proto.messages.tasks import UNDERWAY, TaskSpec, TaskState
from apportion.proto.resources import Resources

BACKLOG = 50_000
_ENDED_TASKS_KEPT = 50_000
_id_of = attrgetter("id")


class Sender(Protocol):
    """What a handle needs of its client."""

    @property
    def reacting(self) -> bool: ...
    async def call(self, command: Command[None]) -> None: ...
    async def send(self, command: Command[None]) -> None: ...


class Framework:
    """Made by `Client.subscribe`. It keeps itself up to date, whether or not anyone reads its events."""

    def __init__(
        self, client: Sender, spec: FrameworkSpec, acknowledge: bool, confirm: bool, backlog: int | None
    ) -> None:
        self.id = ""
        self.spec = spec
        self.acknowledges = acknowledge
        self.confirms = confirm
        self.tasks: dict[str, TaskState] = {}
        """The last known state of each task that is underway, and of those that ended most recently."""
        self.inverse_offers: dict[int, InverseOffer] = {}
        self.events: deque[FrameworkEvent] = deque(maxlen=backlog)
        """The latest unread events. Offers are not among them, so that none outlives its answer."""
        self.missed_events = 0
        self.ended = ""
        """Why the subscription is over, once it is."""
        self._client = client
        self._offers: dict[int, Offer] = {}
        self._unindexed: list[Offer] = []
        self._announced: set[int] = set()
        self._has_new_offers = False
        self._ended_order: deque[str] | None = None
        self._tasks_named = 0
        self._changed = Bell()

    # What it has been told.

    @property
    def offers(self) -> list[Offer]:
        """The outstanding offers, oldest first."""
        return [*self._offers.values(), *self._unindexed]

    def take_events(self) -> list[FrameworkEvent]:
        """Empty `events`, and return what was in it."""
        events = list(self.events)
        self.events.clear()
        return events

    def __aiter__(self) -> "Framework":
        return self

    async def __anext__(self) -> FrameworkEvent:
        """Unread events, then `Offers` for those that are new and still outstanding."""
        await trio.lowlevel.checkpoint_if_cancelled()
        while not self.events:
            if self._has_new_offers and (offers := self._announce_offers()):
                return said.Offers(self.id, offers)
            if self.ended:
                raise StopAsyncIteration
            await self._changed.next_ring().wait()
        return self.events.popleft()

    async def wait_until(self, condition: Callable[[], object]) -> None:
        """Check `condition` after each burst of events. Raises a `Refusal` if the subscription ends first."""
        await trio.lowlevel.checkpoint()
        while not condition():
            if self.ended:
                raise Refusal(f"framework {quote(self.id)} is disconnected: {self.ended}", "disconnected")
            await self._changed.next_ring().wait()

    async def wait_for_offers(self, count: int = 1) -> list[Offer]:
        """Return the outstanding offers, once there are at least `count`."""
        await self.wait_until(lambda: len(self._offers) + len(self._unindexed) >= count)
        return self.offers

    async def wait_for_task(self, task_id: str, *states: TaskState) -> TaskState:
        """Return the task's state, once it has ended or is one of `states`."""
        awaited = UNDERWAY.difference(states)
        await self.wait_until(lambda: task_id in self.tasks and self.tasks[task_id] not in awaited)
        return self.tasks[task_id]

    # What it can say.

    async def accept(
        self,
        offers: Offer | Sequence[Offer],
        operations: Sequence[Operation],
        refuse_seconds: float = DEFAULT_REFUSE_SECONDS,
    ) -> None:
        """Apply operations to offers of one agent and role. The rest is declined for `refuse_seconds`."""
        launches = (each for each in operations if isinstance(each, Launch | LaunchGroup))
        ids = [task.task_id for launch in launches for task in launch.tasks]
        new = [task_id for task_id in ids if self.tasks.get(task_id) not in UNDERWAY]
        self.tasks.update(dict.fromkeys(new, "staging"))
        taken = self._take(offers)
        try:
            await self._say(said.Accept(self.id, list(map(_id_of, taken)), list(operations), refuse_seconds))
        except Refusal:
            for task_id in new:
                self.tasks.pop(task_id, None)
            self._put_back(taken)
            raise

    async def launch(
        self,
        offers: Offer | Sequence[Offer],
        resources: Resources | str,
        command: str = "sleep infinity",
        *,
        task_id: str | None = None,
        refuse_seconds: float = DEFAULT_REFUSE_SECONDS,
        **fields: Any,
    ) -> str:
        """Launch one task, and return its id. Other keywords are fields of `TaskSpec`."""
        while task_id is None:
            self._tasks_named += 1
            name = f"task-{self._tasks_named}"
            task_id = None if name in self.tasks else name
        task = TaskSpec(task_id, Resources.parse(resources), command, **fields)
        await self.accept(offers, [Launch([task])], refuse_seconds)
        return task_id

    async def decline(
        self, offers: Offer | Sequence[Offer] | None = None, refuse_seconds: float = DEFAULT_REFUSE_SECONDS
    ) -> None:
        """Give offers back: all that are outstanding, unless told which."""
        taken = self._take(offers)
        try:
            for start in range(0, len(taken), limits.LIST_ITEMS):
                ids = list(map(_id_of, taken[start : start + limits.LIST_ITEMS]))
                await self._say(said.Decline(self.id, ids, refuse_seconds))
        except Refusal:
            self._put_back(taken)
            raise

    async def answer_inverse_offers(
        self, offers: Iterable[InverseOffer], *, accept: bool, refuse_seconds: float = DEFAULT_REFUSE_SECONDS
    ) -> None:
        ids = [offer.id for offer in offers]
        await self._say(said.AnswerInverseOffers(self.id, ids, accept, refuse_seconds))
        for offer_id in ids:
            self.inverse_offers.pop(offer_id, None)

    async def suppress(self, *roles: str) -> None:
        """Stop offers for these roles, or for all."""
        await self._say(said.Suppress(self.id, roles))

    async def revive(self, *roles: str) -> None:
        """Ask for offers again and drop the filters, for these roles or for all."""
        await self._say(said.Revive(self.id, roles))

    async def update(self, **changes: Any) -> None:
        """Change fields of the `FrameworkSpec`. The roles in `suppressed_roles` replace those suppressed."""
        if isinstance(changes.get("roles"), str):
            changes["roles"] = (changes["roles"],)
        spec = self.revised(self.spec, changes)
        await self._say(said.UpdateFramework(self.id, spec))
        self.spec = spec

    async def kill(self, task_id: str, grace_seconds: float | None = None) -> None:
        await self._say(said.Kill(self.id, task_id, grace_seconds))

    async def shutdown(self, agent_id: str, executor_id: str) -> None:
        await self._say(said.Shutdown(self.id, agent_id, executor_id))

    async def message(self, agent_id: str, executor_id: str, data: bytes) -> None:
        await self._say(said.MessageExecutor(self.id, agent_id, executor_id, data))

    async def acknowledge(self, update: said.Update | said.OperationUpdate) -> None:
        """For a task's update, only needed after subscribing with `acknowledge=False`."""
        if update.uuid and isinstance(update, said.Update):
            await self._say(said.Acknowledge(self.id, update.task_id, update.uuid))
        elif update.uuid and isinstance(update, said.OperationUpdate):
            await self._say(said.AcknowledgeOperation(self.id, update.operation_id, update.uuid))

    async def reconcile(self, *task_ids: str) -> None:
        """Ask for an update on these tasks, or on all that the daemon knows."""
        for start in range(0, len(task_ids) or 1, limits.PAGE_ITEMS):
            await self._say(said.Reconcile(self.id, task_ids[start : start + limits.PAGE_ITEMS]))

    async def teardown(self) -> None:
        """Remove the framework and kill its tasks."""
        await self._say(said.Teardown(self.id))

    # For the client.

    @staticmethod
    def revised(spec: FrameworkSpec, changes: dict[str, Any]) -> FrameworkSpec:
        """Checked as the wire would check it, so resources may be text and tuples may be lists."""
        return from_plain(to_plain(replace(spec, **changes)), FrameworkSpec) if changes else spec

    def hear(self, event: FrameworkEvent) -> None:
        self._changed.ring()
        if type(event) is said.Offers:
            self._unindexed += event.offers
            self._has_new_offers = True
            return
        if isinstance(event, said.Update):
            self._note(event)
        elif isinstance(event, said.Rescinded):
            offers = self._indexed()
            for offer_id in event.offer_ids:
                offers.pop(offer_id, None)
        elif isinstance(event, said.InverseOffers):
            self.inverse_offers.update((offer.id, offer) for offer in event.inverse_offers)
        elif isinstance(event, said.InverseRescinded):
            for offer_id in event.inverse_offer_ids:
                self.inverse_offers.pop(offer_id, None)
        elif isinstance(event, said.Unsubscribed):
            self.end(event.message or event.reason)
        self.missed_events += len(self.events) == self.events.maxlen
        self.events.append(event)

    def end(self, why: str) -> None:
        self.ended = why
        self._take(None)
        self.inverse_offers.clear()
        self._changed.ring()

    async def _say(self, command: said.FrameworkCommand) -> None:
        if self.confirms and not self._client.reacting:
            await self._client.call(command)
        else:
            await self._client.send(command)

    def _note(self, update: said.Update) -> None:
        task_id, tasks = update.task_id, self.tasks
        before = tasks.get(task_id)
        if update.state == "error" and before in UNDERWAY and before != "staging":
            return  # It concerns a second launch under the id of a task that still runs.
        tasks[task_id] = update.state
        if update.state not in UNDERWAY and (before is None or before in UNDERWAY):
            self._ended_order = self._ended_order or deque()
            self._ended_order.append(task_id)
            if len(self._ended_order) > _ENDED_TASKS_KEPT:
                oldest = self._ended_order.popleft()
                if tasks.get(oldest) not in UNDERWAY:
                    tasks.pop(oldest, None)

    def _indexed(self) -> dict[int, Offer]:
        """Offers are indexed only when one must be found, since most are answered all at once."""
        if self._unindexed:
            self._offers.update(zip(map(_id_of, self._unindexed), self._unindexed, strict=True))
            self._unindexed = []
        return self._offers

    def _take(self, offers: Offer | Sequence[Offer] | None) -> Sequence[Offer]:
        if offers is None:
            taken = self.offers
            self._offers, self._unindexed = {}, []
            return taken
        chosen = [offers] if isinstance(offers, Offer) else offers
        outstanding = self._indexed()
        for offer in chosen:
            outstanding.pop(offer.id, None)
        return chosen

    def _put_back(self, offers: Sequence[Offer]) -> None:
        if not self.ended:
            self._indexed().update((offer.id, offer) for offer in offers if offer.framework_id == self.id)

    def _announce_offers(self) -> list[Offer]:
        self._has_new_offers = False
        outstanding = self._indexed()
        new = [offer for offer in outstanding.values() if offer.id not in self._announced]
        self._announced = set(outstanding)
        return new
