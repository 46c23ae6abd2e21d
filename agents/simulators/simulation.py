"""Runs simulators on either clock, and brings them back when their connection is lost."""

import math
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Protocol

import trio

from apportion.agents.client.client import Client
from apportion.agents.client.connecting import connect
from apportion.agents.client.reconnecting import Dial, stay_connected
from apportion.agents.concurrency import Bell, background, check_trio
from apportion.proto.durations import to_nanos, to_seconds
from apportion.proto.errors import Refusal
from apportion.proto.messages.frameworks import Unsubscribed

_LEAVE_SECONDS = 10.0
# On the real clock, deadlines that are close together share one message.
_SHORTEST_WAIT_SECONDS = 0.01


class Simulator(Protocol):
    @property
    def done(self) -> bool: ...

    async def join(self, client: Client) -> None:
        """Register or subscribe, on each new connection."""

    async def react(self, now: float) -> float | None:
        """Answer what has arrived and do what is due, waiting for no reply. Returns the next deadline."""

    async def leave(self) -> None:
        """Take everything of this simulator off the cluster."""


def later(now: float, seconds: float) -> float:
    """A deadline on a whole nanosecond, where the manual clock can stop."""
    return to_seconds(to_nanos(now + seconds))


class Simulation:
    """Some simulators that share one connection."""

    def __init__(self, dial: Dial, simulators: Sequence[Simulator]) -> None:
        self._dial = dial
        self._simulators = simulators
        self._client: Client | None = None
        self._manual = False
        self._clock_offset = 0.0
        self._leaving = False
        self._dropped = ""
        self._joined = Bell()
        self._finished = trio.Event()

    async def wait(self) -> None:
        """Return once every simulator is done, as a batch framework is after its last task."""
        await self._finished.wait()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Counts as started once all have joined. A failure before then is raised, and not retried."""

        async def join(client: Client) -> None:
            nonlocal task_status
            await self._join(client)
            task_status.started()
            task_status = trio.TASK_STATUS_IGNORED

        await stay_connected(self._dial, self._serve, join)
        self._finished.set()

    async def rejoined(self) -> None:
        """Return once it is connected, if it has lost its connection."""
        while not self._done() and (self._client is None or self._client.why_closed or self._dropped):
            await self._joined.next_ring().wait()

    async def leave(self) -> None:
        self._leaving = True
        if self._client and not self._done():
            with trio.move_on_after(_LEAVE_SECONDS), suppress(Refusal):
                for simulator in self._simulators:
                    await simulator.leave()
                await self._client.flush()

    def _done(self) -> bool:
        return all(simulator.done for simulator in self._simulators)

    async def _join(self, client: Client) -> None:
        self._client, self._dropped = None, ""
        client.listen(Unsubscribed, self._note_end)
        if client.welcome:
            self._manual, now = client.welcome.manual_clock, client.welcome.now
        else:
            clock = await client.clock()
            self._manual, now = clock.manual, clock.now
        self._clock_offset = now - trio.current_time()
        for simulator in self._simulators:
            await simulator.join(client)
        if self._manual:
            await client.follow_clock(self._react)
        self._client = client
        self._joined.ring()

    def _note_end(self, event: Unsubscribed) -> None:
        """A framework whose connection a test dropped comes back on a new one."""
        if event.reason == "dropped":
            self._dropped = event.message

    async def _serve(self, client: Client) -> None:
        """On the manual clock the client calls `_react` at each step, and this only watches for the end."""
        while True:
            arrival = client.arrivals.next_ring()
            deadline = None if self._manual else await self._react(trio.current_time() + self._clock_offset)
            if self._done():
                return
            if client.why_closed or self._dropped:
                raise Refusal(client.why_closed or self._dropped, "unavailable")
            wait = math.inf if deadline is None else deadline - self._clock_offset - trio.current_time()
            with trio.move_on_after(max(wait, _SHORTEST_WAIT_SECONDS)):
                await arrival.wait()

    async def _react(self, now: float) -> float | None:
        if self._leaving:
            return None
        deadlines = [await simulator.react(now) for simulator in self._simulators]
        return min((deadline for deadline in deadlines if deadline is not None), default=None)


@asynccontextmanager
async def simulate(
    masters: str | Sequence[str],
    *simulators: Simulator,
    principal: str = "",
    secret: str = "",
    tls: ssl.SSLContext | bool | None = None,
    wait: float = 0.0,
) -> AsyncIterator[Simulation]:
    """Run simulators on one connection, which is made as by `connect`, and made again whenever it is lost.

    The block starts once all have joined. If it ends normally they leave the cluster. If it is cancelled
    or fails they only disconnect, as in a crash.
    """
    check_trio("simulate")
    if not simulators:
        raise Refusal("there is nothing to simulate")
    simulation = Simulation(
        lambda: connect(masters, principal=principal, secret=secret, tls=tls, wait=wait), simulators
    )
    async with background() as nursery:
        await nursery.start(simulation.run)
        yield simulation
        await simulation.leave()
