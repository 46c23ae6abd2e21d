"""The whole way: a daemon in its own process, with the default store, and a socket for each framework."""

import resource
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import cycle, islice

import numpy as np
import trio

from apportion.agents import Client, Framework, SimulatedAgents, connect, simulate
from apportion.allocator.daemon.collector import collecting_rarely
from apportion.bench.cases.meter import Figures, Lap, Meter, format_number, format_seconds, peak_mib
from apportion.bench.cases.rounds import INTERVAL, check_nothing_refused, usual_agent
from apportion.bench.daemon_process import DaemonProcess, daemon_process
from apportion.proto.errors import Refusal
from apportion.proto.messages.frameworks import Offers
from apportion.proto.resources import Resources

_OFFER_ROUNDS, _TASK_ROUNDS, _REVIVALS = 9, 3, 300
_TASK = Resources.parse("cpus:1;mem:128")
_TASK_SECONDS = INTERVAL / 2


class _Scheduler:
    """A framework on a connection of its own. The clock waits for its answers."""

    def __init__(self, client: Client, framework: Framework) -> None:
        self.client = client
        self.framework = framework
        self.declining = True
        self.declined = 0
        self.offered_at: float | None = None
        client.listen(Offers, self._note_offers)

    async def react(self, now: float) -> None:
        if self.declining:
            self.declined += len(self.framework.offers)
            await self.framework.decline(None, 0)

    async def launch_on_every_offer(self) -> None:
        for offer in self.framework.offers:
            await self.framework.launch(offer, _TASK, f"sleep {_TASK_SECONDS}", refuse_seconds=0)
        await trio.lowlevel.checkpoint()  # These go out while the next framework is at work.

    def _note_offers(self, event: Offers) -> None:
        self.offered_at = self.offered_at or time.perf_counter()


class _Wire:
    def __init__(self, meter: Meter, daemon: DaemonProcess, operator: Client, schedulers: list[_Scheduler]):
        self._meter = meter
        self._daemon = daemon
        self._operator = operator
        self._schedulers = schedulers

    async def offers_per_s(self) -> float:
        """From the start of a cycle until the daemon has applied the last decline."""
        before = sum(each.declined for each in self._schedulers)
        async with self._timed("offers") as lap:
            await self._operator.advance(INTERVAL)
        count = sum(each.declined for each in self._schedulers) - before
        return self._rate(f"{count} offers were made and declined", count, lap)

    async def tasks_per_s(self) -> float:
        """One task on each offer, from the first launch until the last finish is acknowledged."""
        await self._hold_offers()
        before = await self._finished()
        async with self._timed("tasks") as lap:
            for scheduler in self._schedulers:
                await scheduler.launch_on_every_offer()
            async with trio.open_nursery() as nursery:
                for scheduler in self._schedulers:
                    nursery.start_soon(scheduler.client.flush)
            await self._operator.advance(_TASK_SECONDS)
        count = await self._finished() - before
        await self._operator.advance(INTERVAL - _TASK_SECONDS)
        return self._rate(f"{count} tasks were launched, finished and acknowledged", count, lap)

    async def revive_p99_s(self) -> float:
        """Each in turn gives its part of the cluster back and revives, while the others hold theirs."""
        await self._hold_offers()
        waits: list[float] = []
        for scheduler in islice(cycle(self._schedulers), _REVIVALS):
            await scheduler.framework.suppress()
            await scheduler.framework.decline(None, 0)
            await scheduler.client.settle()
            scheduler.offered_at = None
            async with self._timed("revive"):
                revived_at = time.perf_counter()
                await scheduler.framework.revive()
                await scheduler.client.settle()
            if scheduler.offered_at:
                waits.append(scheduler.offered_at - revived_at)
        middle, tail = np.percentile(waits, (50, 99), method="inverted_cdf").tolist()
        times = f"{format_seconds(middle)} at the median and {format_seconds(tail)} at the 99th percentile"
        self._meter.say(f"From revive to offer took {times}, over {len(waits)} revivals")
        return float(tail)

    async def _hold_offers(self) -> None:
        for scheduler in self._schedulers:
            scheduler.declining = False
        await self._operator.advance(INTERVAL)

    async def _finished(self) -> int:
        return (await self._operator.summary()).tasks.get("finished", 0)

    @asynccontextmanager
    async def _timed(self, phase: str) -> AsyncIterator[Lap]:
        async with self._daemon.profiling(self._meter.is_profiled(phase)):
            with self._meter.timed(phase) as lap:
                yield lap

    def _rate(self, what: str, count: int, lap: Lap) -> float:
        for scheduler in self._schedulers:
            check_nothing_refused(scheduler.client)
        self._meter.say(f"{what} in {lap}: {format_number(count / lap.seconds)} a second")
        return count / lap.seconds


async def wire(meter: Meter, agents: int, frameworks: int) -> Figures:
    if agents < frameworks:
        raise Refusal("this case needs at least one agent for each framework")
    meter.say(f"Using {agents} agents and {frameworks} frameworks")
    async with AsyncExitStack() as stack:
        stack.enter_context(collecting_rarely())
        daemon = await stack.enter_async_context(daemon_process("--manual-clock", profiles=meter.profiles))
        operator = await stack.enter_async_context(connect(daemon.wire))
        schedulers = []
        for _ in range(frameworks):
            client = await stack.enter_async_context(connect(daemon.wire))
            schedulers.append(_Scheduler(client, await client.subscribe(confirm=False, backlog=0)))
            await client.follow_clock(schedulers[-1].react)
        await stack.enter_async_context(
            simulate(daemon.wire, SimulatedAgents(map(usual_agent, range(agents))))
        )
        await operator.settle()

        case = _Wire(meter, daemon, operator, schedulers)
        figures = {
            "offers_per_s": statistics.median([await case.offers_per_s() for _ in range(_OFFER_ROUNDS)]),
            "tasks_per_s": statistics.median([await case.tasks_per_s() for _ in range(_TASK_ROUNDS)]),
            "revive_to_offer_p99_s": await case.revive_p99_s(),
        }
    return figures | {"peak_mib": peak_mib(resource.RUSAGE_CHILDREN)}
