"""Clusters in which no agent is as it was in the last round."""

from apportion.bench.cases.meter import Figures, Meter
from apportion.bench.cases.roles import no_two_alike, team_of
from apportion.bench.cases.rounds import AGENT, agent_id, in_role, rounds_in_process
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.operators import Quota, SetQuotas
from apportion.proto.resources import Resources


async def churn(meter: Meter, agents: int, frameworks: int) -> Figures:
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.add_frameworks([in_role("*")] * frameworks)
        await rounds.add_agents(agents)
        return await rounds.play_with_churn()


async def production(meter: Meter, agents: int, frameworks: int) -> Figures:
    """Nested roles, guarantees, limits that bind, reservations, GPUs and churn, all at once."""
    quotas = [
        Quota(f"org{org}", {"cpus": 1.2 * agents}, {"cpus": (2 if org < 3 else 3.6) * agents})
        for org in range(10)
    ]
    specs = [
        FrameworkSpec(roles=(team_of(number),), capabilities=() if number % 7 else ("GPU_RESOURCES",))
        for number in range(frameworks)
    ]
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.client.call(SetQuotas(quotas, force=True))
        await rounds.add_frameworks(specs)
        await rounds.add_agents(agents, _mixed_agent, no_two_alike)
        return await rounds.play_with_churn()


def _mixed_agent(number: int) -> AgentSpec:
    resources = AGENT
    if number % 10 == 0:
        resources += Resources.parse("gpus:8")
    if number % 20 == 1:
        org = f"org{number // 20 % 10}"
        resources += Resources.parse(f"cpus({org}):4;mem({org}):512")
    return AgentSpec(agent_id(number), resources)
