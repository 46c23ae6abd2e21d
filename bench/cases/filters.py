"""Declined offers, whose filters pile up."""

from apportion.bench.cases.meter import Figures, Meter
from apportion.bench.cases.rounds import FOR_EVER, agent_id, in_role, most_of, rounds_in_process


async def decline_offers(meter: Meter, agents: int, frameworks: int) -> Figures:
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.add_frameworks([in_role("*")] * frameworks)
        await rounds.add_agents(agents)
        return await rounds.play(rounds=20, refuse_seconds=FOR_EVER)


async def mostly_filtered(meter: Meter, agents: int, frameworks: int) -> Figures:
    """99% of the frameworks filter 95% of the agents. They hold least, so they are always asked first."""
    wanted = {agent_id(number) for number in range(0, agents, 20)}
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.add_frameworks([in_role("*")] * (frameworks - most_of(frameworks)))
        await rounds.add_agents(agents)
        await rounds.suppress(rounds.frameworks)
        for framework in rounds.frameworks:
            await framework.decline(None, 0)
        for _ in range(most_of(frameworks)):
            # The first ones are suppressed, so each of these is offered all that those before it filter.
            choosy = await rounds.subscribe(in_role("*"))
            await rounds.client.settle()
            await choosy.decline([offer for offer in choosy.offers if offer.agent.id not in wanted], FOR_EVER)
        await rounds.unsuppress_all()
        meter.say(f"Set {(await rounds.client.summary()).gauges['filters']} filters")
        return await rounds.play()
