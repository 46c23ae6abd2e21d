"""Agents that are costly to describe, or that most frameworks cannot use."""

from apportion.bench.cases.meter import Figures, Meter
from apportion.bench.cases.rounds import AGENT, FOR_EVER, agent_id, in_role, most_of, rounds_in_process
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.frameworks import Constraint, FrameworkSpec
from apportion.proto.resources import Kind, Ranges, Resources

_PORT_RANGES = 300
_RACKS = 100


async def many_port_ranges(meter: Meter, agents: int, frameworks: int) -> Figures:
    """Offers are declined with a filter, so that ranges are compared as well as handed over."""
    scalars = Resources.parse("cpus:16;mem:1024;disk:1024")

    def scattered_ports(number: int) -> Resources:
        ports = (31000 + 3 * step + (number >> step % 20 & 1) for step in range(_PORT_RANGES))
        return scalars + Resources.of([(Kind("ports", "RANGES"), Ranges.of((port, port) for port in ports))])

    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.add_frameworks([in_role("*")] * frameworks)
        await rounds.add_agents(agents, in_use=scattered_ports)
        return await rounds.play(refuse_seconds=FOR_EVER)


async def reserved(meter: Meter, agents: int, frameworks: int) -> Figures:
    """Each agent is wholly reserved for one of the roles."""

    def agent(number: int) -> AgentSpec:
        role = f"role{number % frameworks}"
        return AgentSpec(agent_id(number), Resources.parse(f"cpus({role}):24;mem({role}):4096"))

    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.add_frameworks([in_role(f"role{number}") for number in range(frameworks)])
        await rounds.add_agents(agents, agent, in_use=lambda number: None)
        return await rounds.play()


async def constrained(meter: Meter, agents: int, frameworks: int) -> Figures:
    """Each framework takes offers from one rack only."""
    racks = min(_RACKS, frameworks)
    specs = [
        FrameworkSpec(constraints={"*": [[Constraint("rack", "equals", f"rack{number % racks}")]]})
        for number in range(frameworks)
    ]
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.add_frameworks(specs)
        await rounds.add_agents(
            agents, lambda i: AgentSpec(agent_id(i), AGENT, "", {"rack": f"rack{i % racks}"})
        )
        return await rounds.play()


async def gpu_agents(meter: Meter, agents: int, frameworks: int) -> Figures:
    """Every agent has GPUs, which rules out 99% of the frameworks."""
    with_gpus = AGENT + Resources.parse("gpus:8")
    unable, able = most_of(frameworks), FrameworkSpec(capabilities=("GPU_RESOURCES",))
    async with rounds_in_process(meter, agents, frameworks) as rounds:
        await rounds.add_frameworks([in_role("*")] * unable + [able] * (frameworks - unable))
        await rounds.add_agents(agents, lambda number: AgentSpec(agent_id(number), with_gpus))
        return await rounds.play()
