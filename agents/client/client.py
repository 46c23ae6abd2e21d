"""The client: commands out, and replies and events back to whoever waits for them."""

from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any, TypeVar

import trio

from apportion.agents.client.framework import BACKLOG, Framework
from apportion.agents.client.operator import Operator
from apportion.agents.client.socket_link import SocketLink
from apportion.agents.concurrency import Bell, background
from apportion.proto import limits
from apportion.proto.codec import from_plain, result_type
from apportion.proto.errors import Refusal
from apportion.proto.link import Link
from apportion.proto.messages.base import Command, Event, Result
from apportion.proto.messages.clock import FollowClock, Step, StepDone
from apportion.proto.messages.frameworks import (
    AcknowledgeOperation,
    AcknowledgeUpdates,
    FrameworkEvent,
    FrameworkSpec,
    OperationUpdate,
    Subscribe,
    Subscribed,
    Unsubscribed,
    Update,
)
from apportion.proto.messages.session import Error, Heartbeat, Reply, Welcome

_E = TypeVar("_E", bound=Event)
_FLUSH_SECONDS = 5.0
_ERRORS_KEPT = 100

React = Callable[[float], Awaitable[float | None]]
"""Takes the time, does what is due, and returns when it next has something to do."""


class _Call:
    __slots__ = ("answer", "answered")

    def __init__(self) -> None:
        self.answered = trio.Event()
        self.answer: Reply | Error | None = None


class Client(Operator):
    """One connection, which may carry any number of frameworks and agents. Tasks may share it.

    It does not reconnect. Once the connection is lost, `closed` is set and every call raises a `Refusal`
    with the code `unavailable`. A call that was cancelled or cut off may or may not have been applied.
    """

    def __init__(self, link: Link, welcome: Welcome | None) -> None:
        self.welcome = welcome
        """The daemon's greeting. A link within the process has none."""
        self.address = link.address if isinstance(link, SocketLink) else ""
        """The `HOST:PORT` at which it reached the daemon."""
        self.local_address = link.local_address if isinstance(link, SocketLink) else ""
        self.closed = trio.Event()
        self.why_closed = ""
        self.errors: deque[Error] = deque(maxlen=_ERRORS_KEPT)
        """The latest refusals of commands that nobody waited for."""
        self.arrivals = Bell()
        self._link = link
        self._refs = count(1)
        self._calls: dict[int, _Call] = {}
        self._unconfirmed = False
        self._frameworks: dict[str, Framework] = {}
        self._subscribing: OrderedDict[int, Framework] = OrderedDict()
        self._unacknowledged: dict[str, list[tuple[str, bytes]]] = {}
        self._listeners: dict[type[Event], list[Callable[[Any], object]]] = {}
        self._react: React | None = None
        self._reader: trio.lowlevel.Task | None = None

    @staticmethod
    @asynccontextmanager
    async def over(link: Link, welcome: Welcome | None = None) -> AsyncIterator["Client"]:
        """A client on any link, such as a session of a daemon in this process. It closes the link."""
        client = Client(link, welcome)
        try:
            async with background() as nursery:
                nursery.start_soon(client._read_forever)
                yield client
                if client._unconfirmed:
                    with trio.move_on_after(_FLUSH_SECONDS), suppress(Refusal):
                        await client.flush()
        finally:
            client._close("the client is closed")
            await link.aclose()

    async def call(self, command: Command[Result]) -> Result:
        """Send a command and return its result, or raise its `Refusal`. Its events have arrived by then."""
        return await self._call(command, next(self._refs))

    async def send(self, command: Command[Any]) -> None:
        """Send a command without waiting. Commands apply in order, and a refusal goes to `errors`."""
        self._check_open()
        await self._link.send(command)
        self._unconfirmed = True

    async def flush(self) -> None:
        """Wait until all that was sent has been applied."""
        await self.call(Heartbeat())

    async def subscribe(
        self,
        name: str | FrameworkSpec = "",
        roles: str | Sequence[str] = "*",
        *,
        framework_id: str | None = None,
        acknowledge: bool = True,
        confirm: bool = True,
        backlog: int | None = BACKLOG,
        **spec: Any,
    ) -> Framework:
        """Subscribe a framework, or take over the one with `framework_id`.

        Other keywords are fields of `FrameworkSpec`, which may also be given whole in place of the name.
        With `confirm=False`, the handle's methods do not wait for the daemon's answer.
        """
        if isinstance(name, str):
            name = FrameworkSpec(name, (roles,) if isinstance(roles, str) else tuple(roles))
        framework = Framework(self, Framework.revised(name, spec), acknowledge, confirm, backlog)
        ref = next(self._refs)
        self._subscribing[ref] = framework
        try:
            await self._call(Subscribe(framework.spec, framework_id), ref)
        finally:
            self._subscribing.pop(ref, None)
        return framework

    async def subscribe_all(self, specs: Iterable[FrameworkSpec], *, confirm: bool = True) -> list[Framework]:
        """Subscribe many frameworks, none waiting for another. If one is refused, the others stay."""
        self._check_open()
        frameworks = {next(self._refs): Framework(self, spec, True, confirm, BACKLOG) for spec in specs}
        for ref, framework in frameworks.items():
            self._subscribing[ref] = framework
            await self._link.send(Subscribe(framework.spec), ref)
        await self.flush()
        for error in self.errors:
            if error.ref in frameworks:
                raise Refusal(error.message, error.code)
        return list(frameworks.values())

    def listen(self, kind: type[_E], callback: Callable[[_E], object]) -> None:
        """Call `callback` with each event of this class or a subclass, as it arrives."""
        self._listeners.setdefault(kind, []).append(callback)
        for subclass in kind.__subclasses__():
            self.listen(subclass, callback)

    async def follow_clock(self, react: React | None = None) -> None:
        """Make the manual clock wait for this client's acknowledgements, and for `react` at each step.

        `react` may `send`, but not `call`: replies are held until the step is over.
        """
        self._react = react or _do_nothing
        await self.call(FollowClock())

    async def ask_to_react(self) -> None:
        """Have `react` called at the next chance, though no event has come and no deadline is due."""
        self.arrivals.ring()
        if self._react:
            await self.call(FollowClock())

    @property
    def reacting(self) -> bool:
        """Whether the caller is a `react` function, which cannot wait for a reply."""
        return trio.lowlevel.current_task() is self._reader

    async def _call(self, command: Command[Result], ref: int) -> Result:
        self._check_open()
        if self.reacting:
            raise RuntimeError("no reply can come during a step of the clock: use send, not call")
        call = self._calls[ref] = _Call()
        try:
            await self._link.send(command, ref)
            self._unconfirmed = False
            await call.answered.wait()
        finally:
            del self._calls[ref]
        if call.answer is None:
            raise Refusal(self.why_closed, "unavailable")
        if isinstance(call.answer, Error):
            raise Refusal(call.answer.message, call.answer.code, leader=call.answer.leader)
        result: Result = from_plain(call.answer.result, result_type(type(command)))
        return result

    def _check_open(self) -> None:
        if self.why_closed:
            raise Refusal(self.why_closed, "unavailable")

    async def _read_forever(self) -> None:
        self._reader = trio.lowlevel.current_task()
        last: Event | None = None
        try:
            while True:
                events = await self._link.receive()
                last = events[-1]
                await self._dispatch(events)
                self.arrivals.ring()
        except Refusal as refusal:
            if refusal.code != "unavailable":
                raise
            # The daemon says why before it hangs up.
            parting = f" ({last.message})" if isinstance(last, Error) and last.ref is None else ""
            self._close(f"{refusal}{parting}")

    async def _dispatch(self, events: list[Event]) -> None:
        listeners = self._listeners
        for event in events:
            if isinstance(event, FrameworkEvent):
                if acknowledgement := self._pass_on(event):
                    await self.send(acknowledgement)
            elif isinstance(event, Reply | Error):
                await self._acknowledge_updates()
                self._answer(event)
            elif isinstance(event, Step) and self._react:
                await self._acknowledge_updates()
                await self.send(StepDone(event.number, await self._react(event.now)))
            if listeners:
                for callback in listeners.get(type(event), ()):
                    callback(event)
        await self._acknowledge_updates()

    def _pass_on(self, event: FrameworkEvent) -> AcknowledgeOperation | None:
        if type(event) is Subscribed:
            self._bind(event.framework_id)
        elif framework := self._frameworks.get(event.framework_id):
            framework.hear(event)
            if type(event) is Update and event.uuid and framework.acknowledges:
                self._unacknowledged.setdefault(framework.id, []).append((event.task_id, event.uuid))
            elif type(event) is OperationUpdate and event.uuid and framework.acknowledges:
                return AcknowledgeOperation(framework.id, event.operation_id, event.uuid)
            elif type(event) is Unsubscribed:
                del self._frameworks[framework.id]
                self._unacknowledged.pop(framework.id, None)
        return None

    async def _acknowledge_updates(self) -> None:
        """Those of a burst go together."""
        while self._unacknowledged:
            framework_id, updates = self._unacknowledged.popitem()
            for start in range(0, len(updates), limits.PAGE_ITEMS):
                await self.send(AcknowledgeUpdates(framework_id, updates[start : start + limits.PAGE_ITEMS]))

    def _bind(self, framework_id: str) -> None:
        """Events may come before the reply that names the framework, but subscriptions apply in order."""
        if replaced := self._frameworks.pop(framework_id, None):
            replaced.end("another subscription has taken over")
        if self._subscribing:
            framework = self._subscribing.popitem(last=False)[1]
            framework.id = framework_id
            self._frameworks[framework_id] = framework

    def _answer(self, answer: Reply | Error) -> None:
        if answer.ref is not None:
            self._subscribing.pop(answer.ref, None)
        if answer.ref in self._calls:
            call = self._calls[answer.ref]
            call.answer = answer
            call.answered.set()
        elif isinstance(answer, Error):
            self.errors.append(answer)

    def _close(self, why: str) -> None:
        self.why_closed = self.why_closed or why
        for call in self._calls.values():
            call.answered.set()
        for framework in self._frameworks.values():
            framework.end(self.why_closed)
        self._frameworks.clear()
        self.closed.set()
        self.arrivals.ring()


async def _do_nothing(now: float) -> None:
    return None
