"""The real daemon on the manual clock, with a client and simulated agents in the same process."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

import trio

from apportion.agents import Client, Framework, SimulatedAgents, identical_agents
from apportion.agents.concurrency import background, check_trio
from apportion.agents.simulators.simulation import Simulation, Simulator
from apportion.allocator.daemon import Daemon, Settings, run_daemon
from apportion.allocator.testing.link import CheckedLink
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages import faults
from apportion.proto.messages.agents import AgentSpec, Registration
from apportion.proto.messages.changes import FrameworkAdded, FrameworkUpdated, WatchCluster
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.queries import FrameworkView
from apportion.proto.resources import Resources

_T = TypeVar("_T")
_S = TypeVar("_S", bound=Simulator)


class PausedCluster:
    """Nothing happens until `advance` or `settle`. When they return, every handle has its events.

    Where a method takes a `framework`, that is a handle or an id. For a task, it is needed only if several
    frameworks have one with that id.
    """

    def __init__(self, daemon: Daemon, client: Client, agents: SimulatedAgents, nursery: trio.Nursery):
        self.daemon = daemon
        self.client = client
        self.agents = agents
        self._nursery = nursery
        self._simulations: list[Simulation] = []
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
        simulation = Simulation(self.connect, [simulator])
        await self._nursery.start(simulation.run)
        self._simulations.append(simulation)
        return simulator

    def connect(self) -> AbstractAsyncContextManager[Client]:
        """Another client, whose frameworks are disconnected when its block ends."""
        return _connect(self.daemon)

    async def run(self, function: Callable[..., Awaitable[_T]], /, *args: Any, **keywords: Any) -> _T:
        """How a `sync_cluster` calls an async function: `cluster.run(list_pods, cluster.client)`."""
        return await function(*args, **keywords)

    async def wait_for_framework(self, name: str, timeout: float = 30.0) -> str:
        """Wait, in real time, until a framework with this name or id is subscribed. Returns its id."""
        with trio.move_on_after(timeout):
            async with _connect(self.daemon, lasting=True) as client:
                seen: list[FrameworkView] = []
                client.listen(FrameworkAdded, lambda event: seen.append(event.framework))
                client.listen(FrameworkUpdated, lambda event: seen.append(event.framework))
                await client.call(WatchCluster())
                seen += await client.frameworks()
                while not (
                    found := [each for each in seen if each.connected and name in (each.id, each.spec.name)]
                ):
                    seen.clear()
                    await client.arrivals.next_ring().wait()
            return found[0].id
        raise Refusal(f"no framework {quote(name)} subscribed within {timeout:g} s", "unavailable")

    # The clock

    async def advance(self, seconds: float) -> float:
        """Move the clock, doing all that falls due on the way. Returns the new time."""
        return (await self.client.advance(seconds)).now

    async def settle(self) -> float:
        """Do all that is due without moving the clock. Returns the time."""
        return (await self.client.settle()).now

    # What goes wrong

    async def finish_task(
        self, task_id: str, message: str = "", reason: str = "", *, framework: Framework | str | None = None
    ) -> None:
        """End a task or a placed pod as finished."""
        await self.client.call(faults.FinishTask(task_id, _id_of(framework), message, reason))

    async def fail_task(
        self,
        task_id: str,
        message: str = "",
        reason: str = "",
        *,
        exit_code: int | None = None,
        framework: Framework | str | None = None,
    ) -> None:
        """End a task or a placed pod as failed."""
        await self.client.call(faults.FailTask(task_id, _id_of(framework), message, reason, exit_code))

    async def hold_updates(self, task_id: str, *, framework: Framework | str | None = None) -> None:
        """Keep an agent's updates about a task, which may be yet to start, from its framework."""
        await self.client.call(faults.HoldUpdates(task_id, _id_of(framework)))

    async def release_updates(self, task_id: str, *, framework: Framework | str | None = None) -> None:
        await self.client.call(faults.ReleaseUpdates(task_id, _id_of(framework)))

    async def repeat_update(self, task_id: str, *, framework: Framework | str | None = None) -> None:
        """Send a task's last update again, with the same `uuid`."""
        await self.client.call(faults.RepeatUpdate(task_id, _id_of(framework)))

    async def partition(self, agent_id: str) -> None:
        """Cut an agent off. It is unreachable once the clock has passed `agent_timeout`."""
        await self.client.call(faults.Partition(agent_id))

    async def heal(self, agent_id: str) -> None:
        """The agent returns with its tasks when the cluster next settles."""
        await self.client.call(faults.Heal(agent_id))

    async def lose_agent(self, agent_id: str) -> None:
        """The agent and its tasks are gone at once, and for good."""
        await self.client.call(faults.LoseAgent(agent_id))

    async def drop_framework(self, framework: Framework | str) -> None:
        """Close a framework's connection. A simulated framework has subscribed again when this returns."""
        await self.client.call(faults.DropFramework(_id_of(framework) or ""))
        await self._await_simulators()

    async def restart(self) -> None:
        """Restart the master from its stored state. Simulators are back when this returns."""
        await self.client.call(faults.RestartMaster())
        await self._await_simulators()

    async def _await_simulators(self) -> None:
        for simulation in self._simulations:
            await simulation.rejoined()


@asynccontextmanager
async def paused_cluster(
    *, failure_rate: float = 0.0, start_delay: float = 0.0, **settings: Any
) -> AsyncIterator[PausedCluster]:
    """The first two keywords are for the simulated agents, and the rest are the daemon's `Settings`."""
    check_trio("paused_cluster")
    chosen = Settings(**{**settings, "manual_clock": True})
    agents = SimulatedAgents(failure_rate=failure_rate, start_delay=start_delay, seed=chosen.seed)
    async with (
        run_daemon(chosen) as daemon,
        _connect(daemon, lasting=True) as client,
        background() as nursery,
    ):
        cluster = PausedCluster(daemon, client, agents, nursery)
        await client.follow_clock()  # So that settling waits for acknowledgements too.
        await cluster.simulate(agents)
        yield cluster


def _connect(daemon: Daemon, lasting: bool = False) -> AbstractAsyncContextManager[Client]:
    session = daemon.entrance.open_trusted("paused cluster")
    session.lasting = lasting
    return Client.over(CheckedLink(session))


def _id_of(framework: Framework | str | None) -> str | None:
    return framework if framework is None or isinstance(framework, str) else framework.id
