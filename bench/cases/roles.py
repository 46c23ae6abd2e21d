"""Large role trees."""

from apportion.bench.cases.meter import Figures, Meter
from apportion.bench.cases.rounds import in_role, rounds_in_process
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.names import lineage
from apportion.proto.resources import Resources

_LEVELS = 10
_ROLES, _ROLES_EACH = 500, 20


async def nested_roles(meter: Meter, agents: int, frameworks: int, sorter: str = "drf") -> Figures:
    async with rounds_in_process(meter, agents, frameworks, sorter=sorter) as rounds:
        await rounds.add_frameworks([in_role(team_of(number)) for number in range(frameworks)])
        await rounds.add_agents(agents, in_use=no_two_alike)
        return await rounds.play()


async def random_sorter(meter: Meter, agents: int, frameworks: int) -> Figures:
    return await nested_roles(meter, agents, frameworks, sorter="random")


async def deep_roles(meter: Meter, agents: int, frameworks: int) -> Figures:
    """A binary tree, with a weight on every role."""
    roles = ["/".join("ab"[number >> level & 1] for level in range(_LEVELS)) for number in range(frameworks)]
    weights = {role: 1.0 + role.count("b") % 3 for leaf in roles for role in lineage(leaf)}
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.client.set_weights(weights)
        await rounds.add_frameworks(list(map(in_role, roles)))
        await rounds.add_agents(agents, in_use=no_two_alike)
        return await rounds.play()


async def multi_role(meter: Meter, agents: int, frameworks: int) -> Figures:
    specs = [
        FrameworkSpec(roles=tuple(f"role{(number + 7 * step) % _ROLES}" for step in range(_ROLES_EACH)))
        for number in range(frameworks)
    ]
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.add_frameworks(specs)
        await rounds.add_agents(agents, in_use=no_two_alike)
        return await rounds.play()


def team_of(framework: int) -> str:
    team = framework // 2
    return f"org{team % 10}/dept{team // 10 % 10}/team{team}"


def no_two_alike(i: int) -> Resources:
    scalars = f"cpus:{(1000 + 37 * i % 15000) / 1000};mem:{64 + 101 * i % 3001};disk:{1 + 53 * i % 4001}"
    first_port = 31000 + i % 900
    return Resources.parse(f"{scalars};ports:[{first_port}-{first_port + i % 97}]")
