"""`apportion demo`: a real daemon, with simulated agents and frameworks on real sockets."""

import sys
import time
from collections.abc import Sequence

import trio

from apportion.agents import BatchFramework, Client, SimulatedAgents, connect, identical_agents
from apportion.agents.concurrency import background
from apportion.agents.simulators.simulation import Simulation, Simulator
from apportion.allocator.cli.cluster.demo_view import View, largest_gap, open_view
from apportion.allocator.cli.common.connection import run_interruptibly, until_interrupted
from apportion.allocator.cli.common.options import Flag
from apportion.allocator.daemon import Settings, run_daemon
from apportion.proto.messages.queries import RoleView

_AGENTS = 1000
_AGENT = "cpus:8;mem:32768"
_TASK = "cpus:4;mem:8192"
_TASK_SECONDS = 2.5
_WEIGHTS = {"eng": 3.0, "eng/web": 2.0, "research": 2.0, "research/ml": 3.0}
_ARRIVALS = (
    ("ops is alone, so it takes the whole cluster.", 1.6, {"backups": "ops"}),
    (
        "research arrives with twice the weight, and gains as ops' tasks end.",
        4.4,
        {"training": "research/ml", "sweeps": "research/ml", "physics": "research/sim"},
    ),
    (
        "eng arrives with three times the weight, and splits its part 2:1.",
        4.8,
        {"frontend": "eng/web", "builds": "eng/web", "etl": "eng/data"},
    ),
)
_CLOSE_ENOUGH = 0.005
_LATEST_END_SECONDS = 60.0
"""Only a slow machine needs more than the arrivals' own time."""
_INTERVAL = 0.2


def demo(
    *,
    keep_running: Flag = False,
    port: int = 0,
    wire_port: int = 0,
) -> None:
    """Watch shares converge on a simulated cluster of 1,000 agents. It leaves no file behind.

    Args:
        keep_running: Go on until Ctrl-C, to look at the dashboard or try other commands.
        port: The dashboard's port. 0 picks a free one.
        wire_port: The msgpack port. 0 picks a free one.
    """
    settings = Settings(port=port, wire_port=wire_port, allocation_interval=_INTERVAL, weights=_WEIGHTS)
    run_interruptibly(lambda: _run(settings, keep_running))


async def _run(settings: Settings, keep_running: bool) -> None:
    fleet = SimulatedAgents(identical_agents(_AGENTS, _AGENT), start_delay=1.0)
    async with run_daemon(settings) as daemon:
        assert daemon.wire
        print(f"Apportion is sharing {_AGENTS:,} simulated agents among weighted, nested roles.")
        print(f"Dashboard: http://{daemon.http}/")
        if keep_running:
            print(f"Try:       apportion roles --master {daemon.wire}")
        print(flush=True)
        async with connect(daemon.wire) as operator, background() as nursery:
            with open_view() as view:
                show = _Show(operator, view, nursery, daemon.wire)
                await show.start([fleet])
                await until_interrupted(lambda: show.play(keep_running))
            cycles = daemon.entrance.stats.cycle_seconds.recent
            view.summarise(show.roles, await operator.summary(), show.elapsed(), cycles)
    if not keep_running:
        print("To explore the dashboard at leisure: apportion demo --keep-running")


class _Show:
    def __init__(self, operator: Client, view: View, nursery: trio.Nursery, master: str) -> None:
        self.roles: list[RoleView] = []
        self._operator = operator
        self._view = view
        self._nursery = nursery
        self._master = master
        self._started = trio.current_time()

    def elapsed(self) -> float:
        return trio.current_time() - self._started

    async def start(self, simulators: Sequence[Simulator]) -> None:
        await self._nursery.start(Simulation(lambda: connect(self._master), simulators).run)

    async def play(self, keep_running: bool) -> None:
        for caption, seconds, roles in _ARRIVALS:
            self._view.announce(caption)
            await self.start([_endless_batch(name, role) for name, role in roles.items()])
            until = self.elapsed() + seconds
            while self.elapsed() < until:
                await self._refresh()
        while largest_gap(self.roles) > _CLOSE_ENOUGH and self.elapsed() < _LATEST_END_SECONDS:
            await self._refresh()
        if keep_running:
            self._view.announce("It keeps running until Ctrl-C.")
            while True:
                await self._refresh()

    async def _refresh(self) -> None:
        # Just after a cycle, when what finished tasks gave back has been handed out again.
        await trio.sleep(_INTERVAL - time.time() % _INTERVAL)
        self.roles = await self._operator.roles()
        self._view.update(self.roles, await self._operator.summary(), self.elapsed())


def _endless_batch(name: str, role: str) -> BatchFramework:
    return BatchFramework(name, role, tasks=sys.maxsize, resources=_TASK, seconds=_TASK_SECONDS)
