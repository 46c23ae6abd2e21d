"""Frameworks that want no offers, and should cost nothing."""

from apportion.bench.cases.meter import Figures, Meter
from apportion.bench.cases.rounds import in_role, most_of, rounds_in_process
from apportion.proto.messages.frameworks import FrameworkSpec


async def extreme_suppress_offers(meter: Meter, agents: int, frameworks: int, limit: str = "") -> Figures:
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        if limit:
            await rounds.client.set_quota("unused", limits=limit)
        await rounds.add_frameworks([in_role("*")] * frameworks)
        await rounds.add_agents(agents)
        await rounds.suppress(rounds.frameworks[: most_of(frameworks)])
        return await rounds.play()


async def one_quota(meter: Meter, agents: int, frameworks: int) -> Figures:
    return await extreme_suppress_offers(meter, agents, frameworks, limit="cpus:1")


async def suppress_offers(meter: Meter, agents: int, frameworks: int) -> Figures:
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.add_frameworks([in_role("*")] * frameworks)
        await rounds.add_agents(agents)
        for fifth in range(5):
            await rounds.recover()
            await rounds.suppress(rounds.frameworks[frameworks * fifth // 5 : frameworks * (fifth + 1) // 5])
            await rounds.allocate()
        await rounds.idle()
        return rounds.figures()


async def many_suppressed(meter: Meter, agents: int, active: int, suppressed: int) -> Figures:
    """The same work at every size, so any growth in the time is what suppressed frameworks cost."""
    async with rounds_in_process(meter, agents, active + suppressed) as rounds:
        silent = FrameworkSpec(suppressed_roles=("*",))
        await rounds.add_frameworks([in_role("*")] * active + [silent] * suppressed)
        await rounds.add_agents(agents)
        return await rounds.play(rounds=15)
