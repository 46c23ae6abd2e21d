"""`apportion agents`."""

from contextlib import AsyncExitStack
from pathlib import Path

import trio
from msgspec.structs import replace

from apportion.agents import SimulatedAgents, identical_agents, simulate
from apportion.agents.simulators.inventory import read_nodes
from apportion.allocator.cli.common.connection import (
    WAIT_SECONDS,
    Connection,
    run_interruptibly,
    until_interrupted,
)
from apportion.allocator.cli.common.options import Repeatable, Text, read_attributes, read_labels, read_taints
from apportion.allocator.cli.common.output import warn
from apportion.allocator.daemon.logs import configure_logging, log
from apportion.bench.files import read_file
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import AgentSpec, Taint
from apportion.proto.messages.offers import Attributes

_RESOURCES = "cpus:8;mem:32768;disk:102400;ports:[31000-32000]"
_AGENTS_PER_CONNECTION = 10_000
_MOST_AGENTS = 2_000_000


def agents(
    *,
    count: int | None = None,
    resources: str | None = None,
    nodes: Path | None = None,
    prefix: str | None = None,
    hostname: Text = "",
    attribute: Repeatable = (),
    label: Repeatable = (),
    taint: Repeatable = (),
    failure_rate: float = 0.0,
    start_delay: float = 0.0,
    seed: int = 0,
    wait: float = WAIT_SECONDS,
    connection: Connection = Connection(),
) -> None:
    """Connect simulated agents to a daemon, until Ctrl-C. To list a cluster's agents, use `apportion nodes`.

    A task whose command is `sleep N` finishes after N seconds of allocator time, `exit N` ends with that
    result, and any other runs until it is killed. Nothing is executed. The agents reconnect by themselves,
    and leave when they are stopped.

    Args:
        count: How many agents: 10 unless told.
        resources: What each has: `cpus:8;mem:32768;disk:102400;ports:[31000-32000]` unless told.
        nodes: Take the agents from a file instead: Kubernetes nodes (.yaml, .yml, .json), or else CSV with
            the columns sn, cpu_milli, memory_mib and optionally gpu and model.
        prefix: Name them PREFIX-00000 and so on. Without it, names that are taken get a suffix.
        hostname: One hostname for all, such as `localhost` for a framework that resolves it.
        attribute: NAME=VALUE or NAME:VALUE, which offers carry. Repeatable.
        label: KEY=VALUE, which pods select on. Repeatable.
        taint: KEY=VALUE:EFFECT or KEY:EFFECT, which keeps pods away. Repeatable.
        failure_rate: The share of tasks that fail, from 0 to 1.
        start_delay: The most seconds that a task takes to start.
        seed: Decides which tasks fail, and how long each takes to start.
        wait: Seconds to wait for a daemon that is not up yet.
    """
    configure_logging()
    if nodes is None:
        specs = _counted(
            10 if count is None else count, _RESOURCES if resources is None else resources, prefix
        )
    elif count is None and resources is None and prefix is None:
        specs = _listed(nodes)
    else:
        raise Refusal("--nodes gives the agents' names and resources: drop --count, --resources and --prefix")
    if attribute or label or taint or hostname:
        specs = _decorated(
            specs, read_attributes(attribute), read_labels(label), read_taints(taint), hostname
        )
    fleets = [
        SimulatedAgents(
            specs[start : start + _AGENTS_PER_CONNECTION],
            failure_rate=failure_rate,
            start_delay=start_delay,
            seed=seed,
            rename=prefix is None,
        )
        for start in range(0, len(specs), _AGENTS_PER_CONNECTION)
    ]
    run_interruptibly(lambda: _serve(fleets, connection, wait))


async def _serve(fleets: list[SimulatedAgents], connection: Connection, wait: float) -> None:
    async with AsyncExitStack() as stack:
        for fleet in fleets:
            await stack.enter_async_context(
                simulate(connection.master, fleet, wait=wait, **connection.credentials())
            )
        await until_interrupted(lambda: _announce_and_stay(fleets))
        log("info", "leaving")


async def _announce_and_stay(fleets: list[SimulatedAgents]) -> None:
    count = sum(len(fleet.agents) for fleet in fleets)
    log("info", "registered", agents=count, first=next(iter(fleets[0].agents), None))
    await trio.sleep_forever()


def _counted(count: int, resources: str, prefix: str | None) -> list[AgentSpec]:
    if not 1 <= count <= _MOST_AGENTS:
        raise Refusal(f"--count must be from 1 to {_MOST_AGENTS}, not {count}")
    specs = identical_agents(count, resources, prefix=prefix or "agent")
    if not specs[0].resources:
        raise Refusal("--resources is empty; give some, as in cpus:8;mem:32768")
    return specs


def _listed(path: Path) -> list[AgentSpec]:
    specs, warnings = read_nodes(read_file(path), str(path))
    warn(*warnings)
    return specs


def _decorated(
    specs: list[AgentSpec],
    attributes: Attributes,
    labels: dict[str, str],
    taints: tuple[Taint, ...],
    hostname: str,
) -> list[AgentSpec]:
    return [
        replace(
            spec,
            hostname=hostname or spec.hostname,
            attributes=spec.attributes | attributes,
            labels=spec.labels | labels,
            taints=spec.taints + taints,
        )
        for spec in specs
    ]
