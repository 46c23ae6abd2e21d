"""Sharing: how near large and small work settle to their weights, and what preemption and gangs cost."""

import random
from itertools import product
from typing import Literal

from apportion.agents import BatchFramework, submit_pods
from apportion.allocator.testing import PausedCluster, paused_cluster
from apportion.bench.cases.meter import Figures, Meter, format_number, format_seconds
from apportion.proto import Refusal, Resources
from apportion.proto.messages.operators import SetWeights
from apportion.proto.messages.pods import CountPods, Pod

Kind = Literal["pods", "tasks"]

_CPUS = 8
_NODE = f"cpus:{_CPUS};mem:8192"
_LENGTHS = range(10, 31)
_WARM_UP, _MEASURED, _SAMPLED_EVERY = 100, 200, 2
_PAIRS: tuple[tuple[Kind, Kind], ...] = (("pods", "pods"), ("tasks", "pods"), ("pods", "tasks"))
_GANG = 64
_ENDINGS = 200


async def share_sweep(meter: Meter, nodes: int) -> Figures:
    """Work of 2, 4 and 8 CPUs against work of one, both without end, on nodes of 8."""
    misses, uses = [], []
    for (large, small), cpus, weight in product(_PAIRS, (2, 4, 8), (0.5, 1, 2)):
        with meter.timed("sweep"):
            part, use = await settled_shares(nodes, large, small, cpus, weight)
        owed = weight / (weight + 1)
        misses.append(abs(part - owed))
        uses.append(use)
        meter.say(
            f"{cpus}-CPU {large} of weight {weight} against 1-CPU {small}: "
            f"{part:.1%} of what is in use, owed {owed:.1%}; {use:.1%} in use"
        )
    return {"worst_miss_points": 100 * max(misses), "least_use_percent": 100 * min(uses)}


async def settled_shares(
    nodes: int, large: Kind, small: Kind, cpus: int, weight: float, seed: int = 0
) -> tuple[float, float]:
    """The large work's part of what is in use, and the part of the cluster that is. The small comes first."""
    dice, held = random.Random(seed), {"large": 0.0, "small": 0.0}
    async with paused_cluster(seed=seed) as cluster:
        await cluster.add_agents(nodes, _NODE)
        await cluster.client.call(SetWeights({"large": weight}))
        await _demand(cluster, "small", small, 1, nodes, dice)
        await cluster.advance(_LENGTHS.stop)
        await _demand(cluster, "large", large, cpus, nodes, dice)
        await cluster.advance(_WARM_UP)
        for _ in range(samples := _MEASURED // _SAMPLED_EVERY):
            # Off the beat of the cycles, so that the wait for an offer counts.
            await cluster.advance(_SAMPLED_EVERY + 1 / samples)
            for view in await cluster.client.roles():
                held[view.role] += view.used.get("cpus", 0) / samples
    return held["large"] / sum(held.values()), sum(held.values()) / (nodes * _CPUS)


async def _demand(
    cluster: PausedCluster, role: str, kind: Kind, cpus: int, nodes: int, dice: random.Random
) -> None:
    size = Resources.parse(f"cpus:{cpus};mem:{64 * cpus}")
    if kind == "tasks":
        await cluster.simulate(BatchFramework(role, role, tasks=10**9, resources=size, seconds=19.5))
        return
    count = nodes * _CPUS // cpus * (_WARM_UP + _MEASURED + 2 * _LENGTHS.stop) // _LENGTHS[len(_LENGTHS) // 3]
    lengths = (dice.uniform(_LENGTHS[0], _LENGTHS[-1]) for _ in range(count))
    pods = [
        Pod(f"{role}-{index}", size, command=f"sleep {length:.1f}") for index, length in enumerate(lengths)
    ]
    await submit_pods(cluster.client, pods, role)


async def preemption(meter: Meter, nodes: int, pods: int) -> Figures:
    """Urgent pods of half a node come to a cluster full of 1-CPU pods: in their role, then in another."""
    if pods > nodes:
        raise Refusal("there must be a node for each urgent pod")
    figures = {}
    for name, role in ("within", "batch"), ("between", "other"):
        async with paused_cluster(preemption=True) as cluster:
            await _fill(cluster, nodes)
            urgent = Pod("urgent", Resources.parse(f"cpus:{_CPUS // 2}"), priority=1, replicas=pods)
            with meter.timed(name) as lap:
                await submit_pods(cluster.client, [urgent], role)
                await cluster.settle()
            evicted = (await cluster.client.summary()).counters["evictions"]
            if (await cluster.client.call(CountPods()))["pending"] != evicted or evicted != pods * _CPUS // 2:
                raise Refusal(f"{evicted} pods were evicted for {pods} urgent ones")
        figures[f"{name}_per_s"] = rate = pods / lap.seconds
        meter.say(
            f"{name.title()} roles: {pods} pods evicted {evicted} in {lap}, {format_number(rate)} a second"
        )
    return figures


async def waiting_gangs(meter: Meter, nodes: int, gangs: int) -> Figures:
    """Gangs of 64, no two alike, wait on a full cluster while its pods end one by one."""
    async with paused_cluster() as cluster:
        await _fill(cluster, nodes)
        size, names = Resources.parse("cpus:1"), [f"gang-{index}" for index in range(gangs)]
        members = [Pod(name, size, labels={"job": name}, gang=name, replicas=_GANG) for name in names]
        with meter.timed("submit") as submitting:
            await submit_pods(cluster.client, members, "training")
            await cluster.settle()
        for index in random.Random(0).sample(range(nodes * _CPUS), min(_ENDINGS, nodes * _CPUS)):
            with meter.timed("ending"):
                await cluster.finish_task(f"default/filler-{index}")
                await cluster.settle()
        started = (await cluster.client.call(CountPods("training")))["running"] // _GANG
    ending = meter.median("ending")
    meter.say(
        f"Queued {gangs} gangs in {submitting}; an ending took {format_seconds(ending)}; {started} started"
    )
    return {"submit_s": submitting.seconds, "ending_s": ending, "slowest_ending_s": max(meter.laps["ending"])}


async def _fill(cluster: PausedCluster, nodes: int) -> None:
    await cluster.add_agents(nodes, _NODE)
    filler = Pod("filler", Resources.parse("cpus:1"), replicas=nodes * _CPUS, grace_period=0)
    await submit_pods(cluster.client, [filler], "batch")
    await cluster.settle()
