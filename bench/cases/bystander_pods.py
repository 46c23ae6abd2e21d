"""Scenes for the bystander benchmark: what those who submit pods can send."""

from contextlib import AsyncExitStack

import trio

from apportion.agents import Client, connect
from apportion.bench.cases.bystander import Stage, case
from apportion.bench.cases.bystander_offers import part, registering
from apportion.proto import limits
from apportion.proto.messages import agents, external, pods
from apportion.proto.messages.pod_specs import Claim, Pod, Storage, Volume
from apportion.proto.resources import Resources

_NODES = 5000
_SMALL, _HUGE = Resources.parse("cpus:0.1;mem:64"), Resources.parse("cpus:1000")


@case()
async def many_pods(stage: Stage, percent: int) -> None:
    client, count = await stage.client(), part(limits.LIST_ITEMS, percent)
    await (await stage.client()).call(registering(part(_NODES, percent)))
    await stage.call(client, pods.GetPolicies(), "the first word of pods")
    await _submit(stage, client, "one Deployment", [Pod("web", _SMALL, replicas=count)])
    ids = tuple(f"web-{number}" for number in range(count))
    for query in (
        pods.GetPods(limit=limits.PAGE_ITEMS, state="failed"), pods.CountPods(), pods.WhyPod("web-0"),
        pods.WatchPods(ids=ids), pods.KillPods(ids), pods.DeletePods(all=True),
    ):  # fmt: skip
        await stage.call(client, query)
    await _submit(stage, client, "one by one", [Pod(f"job-{number}", _SMALL) for number in range(count)])
    await _submit(
        stage, client, "one gang", [Pod("gang", _SMALL, gang="all", replicas=part(10_000, percent))]
    )
    unlike = [
        Pod(f"odd-{number}", Resources.parse(f"mem:{number + 1}")) for number in range(part(20_000, percent))
    ]
    await _submit(stage, client, "all unlike", unlike)
    await _submit(
        stage,
        client,
        "fitting nowhere",
        [Pod("huge", _HUGE, replicas=part(limits.PENDING_PODS // 2, percent))],
    )

    names = tuple(f"v{number}" for number in range(count))
    storage = Storage(
        (), tuple(Volume(name, 2**30) for name in names), tuple(Claim(name, 2**30) for name in names)
    )
    await stage.call(client, pods.SubmitPods([], storage=storage), "storage")
    await stage.call(client, pods.GetStorage(limit=limits.PAGE_ITEMS))
    await stage.call(client, pods.DeleteStorage((), names, tuple(f"default/{name}" for name in names)))


@case()
async def large_gangs(stage: Stage, percent: int) -> None:
    client, count = await stage.client(), part(50_000, percent)
    await (await stage.client()).call(registering(part(_NODES, percent)))
    await client.call(pods.GetPolicies())
    await _submit(stage, client, "alike members", [Pod("alike", _SMALL, gang="alike", replicas=count)])
    driver = Pod("driver", Resources.parse("cpus:2"), gang="mixed")
    await _submit(
        stage,
        client,
        "a driver and workers",
        [driver, Pod("worker", _SMALL, gang="mixed", replicas=count)],
    )


@case()
async def pods_and_offers(stage: Stage, percent: int) -> None:
    """A framework sits on every offer, while many roles each have a pod that fits nowhere."""
    client, nodes = await stage.client(), part(_NODES, percent)
    await (await stage.client()).call(registering(nodes))
    hoarder = await (await stage.client()).subscribe("hoarder", backlog=0)
    await hoarder.wait_for_offers(nodes)
    async with stage.watching("1,000 roles' pods that fit nowhere"):
        for number in range(part(1000, percent)):
            await client.send(pods.SubmitPods([Pod(f"huge-{number}", _HUGE)], f"team-{number}"))
        await client.flush()
        await trio.sleep(5 * percent / 100)


@case()
async def external_cluster(stage: Stage, percent: int) -> None:
    operator, count = await stage.client(), part(limits.LIST_ITEMS, percent)
    specs = [
        agents.AgentSpec(f"node-{number}", _HUGE + Resources.parse("mem:100000"), external=True)
        for number in range(part(_NODES, percent))
    ]
    mirrored = [external.ExternalPod(Pod(f"pod-{number}", _SMALL), "eng") for number in range(count)]
    ids = [each.pod.id for each in mirrored]
    storage = Storage(volumes=tuple(Volume(f"v{number}", 1) for number in range(count)))
    async with AsyncExitStack() as connection:
        bridge = await connection.enter_async_context(connect(stage.daemon.wire, heartbeat=False))
        await stage.call(bridge, agents.RegisterAgents(list(map(agents.Registration, specs))), "external")
        await stage.call(bridge, external.MirrorPods(mirrored))
        await stage.call(bridge, external.WhyPending(ids))
        await stage.call(bridge, external.MirrorObjects(storage))
        await stage.call(bridge, external.MirrorPods(gone=ids), "all gone")
        await bridge.call(external.MirrorPods(mirrored, more=True))
        async with stage.watching("the bridge's disconnection"):
            await connection.aclose()
            while await operator.call(pods.GetStorage(limit=1)):
                await trio.sleep(0.1)


async def _submit(stage: Stage, client: Client, note: str, submitted: list[Pod]) -> None:
    async with stage.watching(f"submit_pods, {note}"):
        await client.call(pods.SubmitPods(submitted))
        await client.settle()
