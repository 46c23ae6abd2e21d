"""Like Wire, but the frameworks connect as real ones do: through the Mesos HTTP API, in each encoding."""

import resource
import statistics
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count
from typing import Any

import trio

from apportion.agents import Client, SimulatedAgents, connect, simulate
from apportion.allocator.daemon.collector import collecting_rarely
from apportion.bench.cases.http_framework import HttpFramework
from apportion.bench.cases.meter import Figures, Meter, format_number, peak_mib
from apportion.bench.cases.rounds import INTERVAL, usual_agent
from apportion.bench.daemon_process import DaemonProcess, daemon_process
from apportion.proto.mesos.encodings import JSON, PROTOBUF, Encoding
from apportion.proto.mesos.resources import write_scalars
from apportion.proto.mesos.values import write_id

_OFFER_ROUNDS, _TASK_ROUNDS = 9, 3
_TASK_SECONDS = INTERVAL / 2
_TASK = {
    "name": "bench",
    "resources": write_scalars({"cpus": 1, "mem": 128}),
    "command": {"value": f"sleep {_TASK_SECONDS}"},
}
_AT_ONCE = {"refuse_seconds": 0}


class _Http:
    """Every round offers each agent once, so a round is over when that many answers have been given."""

    def __init__(self, meter: Meter, name: str, daemon: DaemonProcess, operator: Client, agents: int) -> None:
        self._meter = meter
        self._name = name
        self._daemon = daemon
        self._operator = operator
        self._agents = agents
        self._held: dict[HttpFramework, list[Any]] | None = None
        self._handled = 0
        self._all_handled = trio.Event()
        self._until_next_cycle = INTERVAL
        self._task_numbers = count()

    async def react(self, framework: HttpFramework) -> None:
        while True:
            event = await framework.next_event()
            offers, status = event.offers.offers, event.update.status
            if offers and self._held is not None:
                self._held.setdefault(framework, []).extend(offers)
            elif offers:
                ids = [write_id(offer.id.value) for offer in offers]
                await framework.call("DECLINE", offer_ids=ids, filters=_AT_ONCE)
            elif status.uuid:
                task_id, agent_id = write_id(status.task_id.value), write_id(status.agent_id.value)
                await framework.call("ACKNOWLEDGE", task_id=task_id, agent_id=agent_id, uuid=status.uuid)
            self._handled += len(offers) + bool(status.uuid)
            if self._handled == self._agents:
                self._all_handled.set()

    async def offers_per_s(self) -> float:
        """From the start of a cycle until the daemon has applied the last decline."""
        async with self._timed("offers"):
            await self.advance(INTERVAL)
        return self._rate("offers", "made and declined")

    async def tasks_per_s(self) -> float:
        """One task on each offer: an ACCEPT, two updates and two ACKNOWLEDGEs."""
        self._held = {}
        await self.advance(self._until_next_cycle)
        self._until_next_cycle = INTERVAL - _TASK_SECONDS
        before = await self._finished()
        async with self._timed("tasks"):
            async with trio.open_nursery() as nursery:
                for framework, offers in self._held.items():
                    nursery.start_soon(self._launch_on_each, framework, offers)
            await self.advance(0)
            await self.advance(_TASK_SECONDS)
        if (finished := await self._finished() - before) != self._agents:
            raise RuntimeError(f"{finished} of {self._agents} tasks finished")
        return self._rate("tasks", "launched, finished and acknowledged")

    async def _launch_on_each(self, framework: HttpFramework, offers: list[Any]) -> None:
        for offer in offers:
            ids = {"task_id": write_id(next(self._task_numbers)), "agent_id": write_id(offer.agent_id.value)}
            launch = {"type": "LAUNCH", "launch": {"task_infos": [_TASK | ids]}}
            await framework.call(
                "ACCEPT", offer_ids=[write_id(offer.id.value)], operations=[launch], filters=_AT_ONCE
            )

    async def advance(self, seconds: float) -> None:
        await self._operator.advance(seconds)
        await self._all_handled.wait()
        self._handled, self._all_handled = 0, trio.Event()

    async def _finished(self) -> int:
        return (await self._operator.summary()).tasks.get("finished", 0)

    @asynccontextmanager
    async def _timed(self, what: str) -> AsyncIterator[None]:
        phase = f"{self._name}_{what}"
        async with self._daemon.profiling(self._meter.is_profiled(phase)):
            with self._meter.timed(phase):
                yield

    def _rate(self, what: str, how: str) -> float:
        rate = self._agents / self._meter.laps[f"{self._name}_{what}"][-1]
        self._meter.say(f"In {self._name}, {self._agents} {what} were {how}: {format_number(rate)} a second")
        return rate


async def http(meter: Meter, agents: int, frameworks: int) -> Figures:
    meter.say(f"Using {agents} agents and {frameworks} frameworks")
    figures = await _in_encoding(meter, "json", JSON, agents, frameworks)
    figures |= await _in_encoding(meter, "protobuf", PROTOBUF, agents, frameworks)
    return figures | {"peak_mib": peak_mib(resource.RUSAGE_CHILDREN)}


async def _in_encoding(meter: Meter, name: str, encoding: Encoding, agents: int, frameworks: int) -> Figures:
    async with AsyncExitStack() as stack:
        stack.enter_context(collecting_rarely())
        process = daemon_process("--manual-clock", "--port", "0", profiles=meter.profiles)
        daemon = await stack.enter_async_context(process)
        operator = await stack.enter_async_context(connect(daemon.wire))
        case = _Http(meter, name, daemon, operator, agents)
        subscribed = [await HttpFramework.subscribe(daemon.http, encoding) for _ in range(frameworks)]
        for framework in subscribed:
            stack.push_async_callback(framework.aclose)
        await stack.enter_async_context(
            simulate(daemon.wire, SimulatedAgents(map(usual_agent, range(agents))))
        )
        async with trio.open_nursery() as nursery:
            for framework in subscribed:
                nursery.start_soon(case.react, framework)
            await case.advance(0)
            offers = [await case.offers_per_s() for _ in range(_OFFER_ROUNDS)]
            tasks = [await case.tasks_per_s() for _ in range(_TASK_ROUNDS)]
            nursery.cancel_scope.cancel()
    return {
        f"{name}_offers_per_s": statistics.median(offers),
        f"{name}_tasks_per_s": statistics.median(tasks),
    }
