"""Runs simulators on either clock, and brings them back when their connection is lost."""

import math
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Protocol

import trio

from apportion.agents.client.client import Client
from apportion.agents.client.connecting import connect
from apportion.agents.concurrency import background
from apportion.proto.durations import to_nanos, to_seconds
from apportion.proto.errors import Refusal

_RECONNECT_SECONDS = 0.2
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


def warn(event: str, **fields: object) -> None:
    """Silent unless the program has configured structlog, which is slow to import."""
    import structlog

    if structlog.is_configured():
        structlog.get_logger().warning(event, **fields)


class Simulation:
    """Some simulators that share one connection."""

    def __init__(
        self, dial: Callable[[], AbstractAsyncContextManager[Client]], simulators: Sequence[Simulator]
    ) -> None:
        self._dial = dial
        self._simulators = simulators
        self._client: Client | None = None
        self._manual = False
        self._clock_offset = 0.0
        self._leaving = False
        self._finished = trio.Event()

    async def wait(self) -> None:
        """Return once every simulator is done, as a batch framework is after its last task."""
        await self._finished.wait()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Counts as started once all have joined. A failure before then is raised, and not retried."""
        joined = False
        while not self._done():
            try:
                async with self._dial() as client:
                    await self._join(client)
                    if joined:
                        warn("reconnected")
                    else:
                        joined = True
                        task_status.started()
                    await self._serve(client)
            except Refusal as refusal:
                if not joined or refusal.code not in ("unavailable", "not_leader"):
                    raise
                if self._client:
                    warn("disconnected", cause=str(refusal))
                self._client = None
                await trio.sleep(_RECONNECT_SECONDS)
        self._finished.set()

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

    async def _serve(self, client: Client) -> None:
        """On the manual clock the client calls `_react` at each step, and this only watches for the end."""
        while True:
            arrival = client.arrivals.next_ring()
            deadline = None if self._manual else await self._react(trio.current_time() + self._clock_offset)
            if self._done():
                return
            if client.why_closed:
                raise Refusal(client.why_closed, "unavailable")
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
    if not simulators:
        raise Refusal("there is nothing to simulate")
    simulation = Simulation(
        lambda: connect(masters, principal=principal, secret=secret, tls=tls, wait=wait), simulators
    )
    async with background() as nursery:
        await nursery.start(simulation.run)
        yield simulation
        await simulation.leave()
