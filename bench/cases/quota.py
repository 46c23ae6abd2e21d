"""Thousands of roles with quota."""

from apportion.bench.cases.meter import Figures, Meter
from apportion.bench.cases.rounds import AGENT, IN_USE, Rounds, agent_id, in_role, most_of, rounds_in_process
from apportion.proto import limits
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.operators import Quota, SetQuotas
from apportion.proto.resources import Resources

_SMALL_AGENT = Resources.parse("cpus:2;mem:2048;disk:2048")


async def large_and_small_quota(meter: Meter, agents: int, frameworks: int) -> Figures:
    small = frameworks * 5 // 6
    sizes = {f"small{i}": 0.5 for i in range(small)} | {f"large{i}": 2.0 for i in range(frameworks - small)}
    amounts = {role: _times(size, _SMALL_AGENT) for role, size in sizes.items()}
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.add_frameworks(
            [FrameworkSpec(roles=(role,), suppressed_roles=(role,)) for role in sizes]
        )
        await rounds.add_agents(agents, lambda i: AgentSpec(agent_id(i), _SMALL_AGENT), lambda i: None)
        await _set_quotas(rounds, [Quota(role, each, each) for role, each in amounts.items()])
        await rounds.unsuppress_all()
        await rounds.allocate()
        await rounds.idle()
        await rounds.recover()
        return rounds.figures()


async def roles_at_limit(meter: Meter, agents: int, frameworks: int) -> Figures:
    """99% of the roles use all that their limit allows, and still ask for more."""
    quotas = [
        Quota(f"role{i}", limits=_times(len(range(i, agents, frameworks)), IN_USE))
        for i in range(most_of(frameworks))
    ]
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await _set_quotas(rounds, quotas)
        await rounds.add_frameworks([in_role(f"role{i}") for i in range(frameworks)])
        await rounds.add_agents(agents)
        return await rounds.play()


async def unused_guarantees(meter: Meter, agents: int, frameworks: int) -> Figures:
    """99% of the roles suppress offers, and about half of what is free is held back for their guarantees."""
    quotas = [
        Quota(f"role{i}", guarantees=_times(len(range(i, agents, frameworks)) / 2, AGENT + IN_USE))
        for i in range(most_of(frameworks))
    ]
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.add_frameworks([in_role(f"role{i}") for i in range(frameworks)])
        await rounds.add_agents(agents)
        await rounds.suppress(rounds.frameworks[: most_of(frameworks)])
        await _set_quotas(rounds, quotas)
        return await rounds.play()


def _times(factor: float, resources: Resources) -> dict[str, float]:
    return {name: factor * resources.amount(name) for name in resources.plain}


async def _set_quotas(rounds: Rounds, quotas: list[Quota]) -> None:
    for start in range(0, len(quotas), limits.LIST_ITEMS):
        await rounds.client.call(SetQuotas(quotas[start : start + limits.LIST_ITEMS], force=True))
