"""What the allocator cases share: Mesos' cluster, and rounds of giving offers back and making them again."""

import statistics
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from apportion.agents import Client, Framework
from apportion.allocator.testing import paused_cluster
from apportion.bench.cases.meter import Figures, Lap, Meter
from apportion.proto.messages.agents import AgentSpec, AgentTask, Registration
from apportion.proto.messages.frameworks import FrameworkSpec, Offers
from apportion.proto.messages.tasks import TaskSpec
from apportion.proto.resources import Resources

INTERVAL = 1.0
FOR_EVER = 2**31 - 1
AGENT = Resources.parse("cpus:24;mem:4096;disk:4096;ports:[31000-32000]")
_SINGLE_PORTS = ",".join(f"{port}-{port}" for port in range(31000, 31030, 2))
IN_USE = Resources.parse(f"cpus:16;mem:1024;disk:1024;ports:[{_SINGLE_PORTS},31030-32000]")

Register = Callable[[list[Registration]], Awaitable[object]]


def usual_agent(number: int) -> AgentSpec:
    return AgentSpec(agent_id(number), AGENT)


def agent_id(number: int) -> str:
    return f"agent-{number:07d}"


def in_role(role: str) -> FrameworkSpec:
    return FrameworkSpec(roles=(role,))


def most_of(count: int) -> int:
    """99%, which leaves at least one."""
    return count * 99 // 100


class Rounds:
    def __init__(self, meter: Meter, client: Client, register: Register) -> None:
        self.client = client
        self.frameworks: list[Framework] = []
        self._meter = meter
        self._register = register
        self._suppressing = 0
        self._offers_made: list[int] = []
        self._arrived: list[Offers] | None = None
        """The offers of the cycle that is being timed."""
        client.listen(Offers, self._note_arrival)

    async def add_frameworks(self, specs: Sequence[FrameworkSpec]) -> None:
        with self._meter.timed("add_frameworks") as lap:
            self.frameworks += await self.client.subscribe_all(specs, confirm=False)
            await self.client.settle()
        self._suppressing += sum(bool(spec.suppressed_roles) for spec in specs)
        self._meter.say(f"Added {len(specs)} frameworks in {lap}")

    async def subscribe(self, spec: FrameworkSpec) -> Framework:
        self.frameworks.append(await self.client.subscribe(spec, confirm=False))
        self._suppressing += bool(spec.suppressed_roles)
        return self.frameworks[-1]

    async def add_agents(
        self,
        count: int,
        agent: Callable[[int], AgentSpec] = usual_agent,
        in_use: Callable[[int], Resources | None] = lambda number: IN_USE,
    ) -> None:
        """Agent i arrives running a task of framework i mod F."""
        registrations = [Registration(agent(i), self._tasks(i, in_use(i))) for i in range(count)]
        with self._meter.timed("add_agents") as lap:
            await self._register(registrations)
            await self.client.settle()
        self._meter.say(f"Added {count} agents in {lap}")

    async def suppress(self, frameworks: Iterable[Framework]) -> None:
        for framework in frameworks:
            await framework.suppress()
            self._suppressing += 1
        await self.client.settle()

    async def unsuppress_all(self) -> None:
        """Unlike reviving, this starts no cycle."""
        for framework in self.frameworks:
            await framework.update(suppressed_roles=())
        self._suppressing = 0
        await self.client.settle()

    async def recover(self, refuse_seconds: float = 0) -> None:
        holders = [framework for framework in self.frameworks if framework.offers]
        outstanding = self._outstanding()
        with self._meter.timed("recover") as lap:
            for framework in holders:
                await framework.decline(None, refuse_seconds)
            await self.client.settle()
        self._meter.say(f"Recovered {outstanding} offers in {lap}")

    async def churn(self, round_number: int) -> None:
        """Launch a small task on every agent and give the rest back, so that no agent is as it was."""
        launched: set[str] = set()
        with self._meter.timed("recover") as lap:
            for framework in self.frameworks:
                for offer in framework.offers:
                    task = _small_task(int(offer.agent.id.removeprefix("agent-")), round_number)
                    if offer.agent.id not in launched and task in offer.resources:
                        launched.add(offer.agent.id)
                        await framework.launch(offer, task, refuse_seconds=0)
                await framework.decline(None, 0)
            await self.client.settle()
        self._meter.say(f"Launched {len(launched)} tasks, and recovered the rest, in {lap}")

    async def allocate(self) -> None:
        lap, made = await self._cycle("allocate")
        self._offers_made.append(made)
        self._meter.say(
            f"allocate() took {lap} to make {made} offers with "
            f"{self._suppressing} out of {len(self.frameworks)} frameworks suppressing offers"
        )

    async def idle(self) -> None:
        lap, made = await self._cycle("idle")
        self._meter.say(f"An idle cycle took {lap} to make {made} offers")

    async def play(self, rounds: int = 5, refuse_seconds: float = 0) -> Figures:
        for _ in range(rounds):
            await self.recover(refuse_seconds)
            await self.allocate()
        await self.idle()
        return self.figures()

    async def play_with_churn(self, rounds: int = 5) -> Figures:
        for number in range(1, rounds + 1):
            await self.churn(number)
            await self.allocate()
        await self.idle()
        return self.figures()

    def figures(self) -> Figures:
        def over_rounds(phase: str) -> float:
            laps = self._meter.laps[phase]
            made_offers = [lap for lap, made in zip(laps, self._offers_made, strict=True) if made]
            return statistics.median(made_offers or laps)

        return {
            "offers": self._offers_made[0],
            "add_frameworks_s": self._meter.median("add_frameworks"),
            "add_agents_s": self._meter.median("add_agents"),
            "recover_s": over_rounds("recover"),
            "allocate_s": over_rounds("allocate"),
            "idle_s": self._meter.median("idle"),
        }

    async def _cycle(self, phase: str) -> tuple[Lap, int]:
        before, self._arrived = self._outstanding(), []
        with self._meter.timed(phase) as lap:
            await self.client.advance(INTERVAL)
            await self.client.settle()
            for event in self._arrived:
                for offer in event.offers:
                    _ = offer.agent
                    _ = offer.resources
        self._arrived = None
        check_nothing_refused(self.client)
        return lap, self._outstanding() - before

    def _note_arrival(self, event: Offers) -> None:
        if self._arrived is not None:
            self._arrived.append(event)

    def _outstanding(self) -> int:
        """Counted where they arrive, so an offer that has not reached its subscriber is not one."""
        return sum(len(framework.offers) for framework in self.frameworks)

    def _tasks(self, number: int, in_use: Resources | None) -> tuple[AgentTask, ...]:
        if in_use is None:
            return ()
        framework = self.frameworks[number % len(self.frameworks)]
        task = TaskSpec(f"task-{number}", in_use, "sleep infinity")
        return (AgentTask(framework.id, framework.spec.roles[0], task),)


def _small_task(agent: int, round_number: int) -> Resources:
    return Resources.parse(
        f"cpus:{(1 + (7 * agent + round_number) % 13) / 100};mem:{1 + (agent + round_number) % 29}"
    )


def check_nothing_refused(client: Client) -> None:
    """Commands are sent without waiting, and a refused one would make the case look fast."""
    if client.errors:
        raise RuntimeError(f"the daemon refused a command of this case: {client.errors[0].message}")


@asynccontextmanager
async def rounds_in_process(
    meter: Meter, agents: int, frameworks: int, **settings: Any
) -> AsyncIterator[Rounds]:
    meter.say(f"Using {agents} agents and {frameworks} frameworks")
    async with paused_cluster(**settings) as cluster:
        yield Rounds(meter, cluster.client, cluster.register)
