"""The real daemon on the manual clock, with a client and simulated agents in the same process."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

import trio

from apportion.agents import Client, Framework, SimulatedAgents, identical_agents
from apportion.agents.concurrency import background
from apportion.agents.simulators.simulation import Simulation, Simulator
from apportion.allocator.daemon import Daemon, Settings, run_daemon
from apportion.allocator.testing.link import CheckedLink
from apportion.proto.messages.agents import AgentSpec, Registration
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.resources import Resources

_S = TypeVar("_S", bound=Simulator)


class PausedCluster:
    """Nothing happens until `advance` or `settle`. When they return, every handle has its events."""

    def __init__(self, daemon: Daemon, client: Client, agents: SimulatedAgents, nursery: trio.Nursery):
        self.daemon = daemon
        self.client = client
        self.agents = agents
        self._nursery = nursery
        self._agents_named = 0

    async def add_agents(
        self, count: int = 1, resources: Resources | str = "cpus:4;mem:4096", **details: Any
    ) -> list[str]:
        """Add simulated agents and return their ids. Keywords are those of `identical_agents`."""
        specs = identical_agents(count, resources, **{"first": self._agents_named, **details})
        self._agents_named += len(specs)
        await self.register(specs)
        return [spec.id for spec in specs]

    async def register(self, agents: Iterable[AgentSpec | Registration]) -> None:
        """Add simulated agents that are described in full, perhaps with tasks that they already run."""
        await self.agents.register(agents)

    async def add_framework(
        self, name: str | FrameworkSpec = "", roles: str | Sequence[str] = "*", **options: Any
    ) -> Framework:
        """Keywords are those of `Client.subscribe`."""
        return await self.client.subscribe(name, roles, **options)

    async def simulate(self, simulator: _S) -> _S:
        """Run a simulated framework, or more agents, on a connection of its own."""
        await self._nursery.start(Simulation(self.connect, [simulator]).run)
        return simulator

    def connect(self) -> AbstractAsyncContextManager[Client]:
        """Another client, whose frameworks are disconnected when its block ends."""
        return _connect(self.daemon)

    async def advance(self, seconds: float) -> float:
        """Move the clock, doing all that falls due on the way. Returns the new time."""
        return (await self.client.advance(seconds)).now

    async def settle(self) -> float:
        """Do all that is due without moving the clock. Returns the time."""
        return (await self.client.settle()).now


@asynccontextmanager
async def paused_cluster(
    *, failure_rate: float = 0.0, start_delay: float = 0.0, **settings: Any
) -> AsyncIterator[PausedCluster]:
    """The first two keywords are for the simulated agents, and the rest are the daemon's `Settings`."""
    chosen = Settings(**{**settings, "manual_clock": True})
    agents = SimulatedAgents(failure_rate=failure_rate, start_delay=start_delay, seed=chosen.seed)
    async with (
        run_daemon(chosen) as daemon,
        _connect(daemon) as client,
        background() as nursery,
    ):
        cluster = PausedCluster(daemon, client, agents, nursery)
        await client.follow_clock()  # So that settling waits for acknowledgements too.
        await cluster.simulate(agents)
        yield cluster


def _connect(daemon: Daemon) -> AbstractAsyncContextManager[Client]:
    return Client.over(CheckedLink(daemon.entrance.open_trusted("paused cluster")))
