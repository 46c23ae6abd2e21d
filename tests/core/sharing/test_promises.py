"""The five promises, each on random clusters with several resources, a role tree, weights and limits."""

import os
import random
from collections import Counter

import pytest

from apportion.agents import BatchFramework, list_pods, submit_pods, why_pod
from apportion.allocator.testing import paused_cluster
from apportion.proto import Resources
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.operators import Quota, SetQuotas
from apportion.proto.messages.pods import Pod, PodUpdates, WatchPods
from support.pods import audit, submit

ROLES = ["ops", "lab", "eng/ml", "eng/web"]
GPUS = {"capabilities": ("GPU_RESOURCES",)}
MORE = int(os.environ.get("APPORTION_SEEDS", "0").rpartition("-")[2])


def seeds(quick, slow):
    more = (pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, max(slow, MORE)))
    return pytest.mark.parametrize("seed", [*range(quick), *more])


def amounts(cpus, mem, gpus=0):
    return Resources.parse(f"cpus:{cpus};mem:{mem};gpus:{gpus}")


async def build(cluster, dice, nodes, guarantees=False):
    """Nodes of 8 CPUs, some with more memory or GPUs, under random weights and quota. Returns the quota."""
    await cluster.register(
        AgentSpec(
            f"n{i}", amounts(8, dice.choice([8192, 16384]), dice.choice([0, 2])), labels={"rack": f"r{i % 2}"}
        )
        for i in range(nodes)
    )
    await cluster.client.set_weights({role: dice.choice([0.5, 1, 2, 3]) for role in [*ROLES, "eng"]})
    quotas = [
        Quota(role, limits={"cpus": dice.randint(16, 6 * nodes)})
        for role in ("eng", "lab")
        if dice.random() < 0.4
    ]
    if guarantees and dice.random() < 0.5:
        quotas.append(Quota("ops", {"cpus": dice.randint(2, 8)}))
    await cluster.client.call(SetQuotas(quotas))
    return quotas


def random_pod(dice, name, **fields):
    size = amounts(dice.choice([1, 1, 2, 3, 4, 8]), dice.choice([64, 1024, 4096]), dice.choice([0, 0, 0, 1]))
    return Pod(name, size, **fields)


def stream(dice, role, size, count, longest, stated=False):
    lengths = (round(dice.uniform(longest / 3, longest), 1) for _ in range(count))
    return [
        Pod(
            f"{role.replace('/', '-')}-{i}",
            size,
            command=f"sleep {length}",
            max_runtime=longest if stated else None,
        )
        for i, length in enumerate(lengths)
    ]


async def free_room(cluster):
    return {
        view.spec.id: view.total - view.used - Resources.total(offer.resources for offer in view.offers)
        for view in await cluster.client.agents()
    }


@seeds(2, 6)
async def test_without_pods_to_place_the_offers_are_those_of_mesos(seed):
    async def offers(pods, **settings):
        dice, seen = random.Random(seed), []
        async with paused_cluster(seed=seed, **settings) as cluster:
            await build(cluster, dice, 4, guarantees=True)
            await submit(cluster, *pods, role="lab")
            frameworks = [await cluster.add_framework(role.replace("/", "-"), role, **GPUS) for role in ROLES]
            for _ in range(12):
                await cluster.advance(1)
                seen.append(
                    [
                        (offer.role, offer.agent.id, offer.resources)
                        for each in frameworks
                        for offer in each.offers
                    ]
                )
                framework = dice.choice(frameworks)
                if framework.offers and Resources.parse("cpus:1") in framework.offers[0].resources:
                    await framework.launch(framework.offers[0], "cpus:1", command="sleep 3")
                await framework.decline(refuse_seconds=dice.choice([0, 2]))
        return seen

    plain = await offers([])
    assert any(plain)
    assert await offers([Pod("too-large", amounts(99, 1))], preemption=True) == plain


@seeds(3, 20)
async def test_a_pod_that_fits_waits_only_for_what_why_names(seed):
    dice = random.Random(seed)
    async with paused_cluster(seed=seed, preemption=seed % 3 == 0) as cluster:
        await build(cluster, dice, 4, guarantees=True)
        useless = await cluster.add_framework("useless", dice.choice(ROLES))
        for step in range(14):
            pods = []
            for index in range(dice.randint(0, 5)):
                length = dice.randint(3, 90)
                stated = dice.choice([None, length, 2 * length])
                fields = {"command": f"sleep {length}", "max_runtime": stated, "priority": dice.randint(0, 1)}
                pods.append(random_pod(dice, f"p{step}-{index}", grace_period=2, **fields))
            await submit(cluster, *pods, role=dice.choice(ROLES))
            await cluster.advance(dice.choice([1, 2, 15]))
            await useless.decline(refuse_seconds=dice.choice([0, 5]))
            await cluster.settle()
            free = await free_room(cluster)
            for pod in await list_pods(cluster.client, state="pending"):
                if any(pod.resources in room for room in free.values()):
                    why = await why_pod(cluster.client, pod.id)
                    assert why.limits or why.nominations or "guaranteed" in why.message, why
        await audit(cluster)
        await useless.suppress()
        await useless.decline()
        await cluster.advance(5000)
        stuck = await list_pods(cluster.client, state="pending")
        totals = [view.total for view in await cluster.client.agents()]
        assert not [pod for pod in stuck if any(pod.resources in total for total in totals)]


@seeds(4, 24)
async def test_the_first_pod_or_gang_of_a_role_below_its_share_starts_in_time(seed):
    dice = random.Random(seed)
    longest, stated = dice.choice([12, 45, 150]), dice.random() < 0.4
    role, *rivals = dice.sample(ROLES, 3)
    async with paused_cluster(seed=seed, allocation_interval=longest / 12) as cluster:
        await build(cluster, dice, 4, guarantees=True)
        for rival in rivals:
            size = amounts(dice.choice([1, 2]), dice.choice([64, 1024]))
            if dice.random() < 0.3:
                options = {"tasks": 10**6, "resources": size, "seconds": longest * 0.9, "per_offer": 1}
                await cluster.simulate(BatchFramework(rival.replace("/", "-"), rival, **options, **GPUS))
            else:
                await submit(cluster, *stream(dice, rival, size, 220, longest, stated), role=rival)
        await cluster.advance(longest * dice.uniform(1, 1.5))
        large = dice.choice(
            [
                Pod("large", amounts(8, 8192)),
                Pod("large", amounts(5, 6000)),
                Pod("large", amounts(8, 64), gang="g", replicas=2, gang_topology="rack"),
                Pod("large", amounts(3, 64), gang="g", replicas=5),
            ]
        )
        ids = await submit_pods(cluster.client, [large], role)
        await cluster.advance(2 * longest)
        assert {pod.state for pod in await list_pods(cluster.client, ids=ids)} == {"running"}


@seeds(2, 10)
async def test_shares_settle_at_the_deserved_ones(seed):
    dice, nodes, longest = random.Random(seed), 10, 24
    sizes = {role: dice.choice([1, 2, 4]) for role in dice.sample(ROLES, dice.randint(2, 3))}
    async with paused_cluster(seed=seed, preemption=seed % 4 == 3) as cluster:
        await build(cluster, dice, nodes)
        for index, (role, cpus) in enumerate(sizes.items()):
            size = amounts(cpus, cpus * dice.choice([64, 512]))
            if index == 1 and seed % 2:
                await cluster.simulate(
                    BatchFramework("batch", role, tasks=10**6, resources=size, seconds=19.5, **GPUS)
                )
            else:
                await submit(cluster, *stream(dice, role, size, 900 // cpus, longest), role=role)
            await cluster.advance(5)
        await cluster.advance(2 * longest)
        used, deserved = Counter(), {}
        for _ in range(samples := 30):
            await cluster.advance(2.03)
            for view in await cluster.client.roles():
                if view.role in sizes:
                    used[view.role] += view.used.get("cpus", 0) / samples / (8 * nodes)
                    deserved[view.role] = view.deserved_share
    for role in sizes:
        owed = deserved[role] / sum(deserved.values())
        assert used[role] / used.total() == pytest.approx(owed, abs=0.05 + max(sizes.values()) / (8 * nodes))
    assert used.total() >= 0.85 * sum(deserved.values())


@seeds(6, 40)
async def test_preemption_is_the_least_that_serves_and_ends(seed):
    dice, heard = random.Random(seed), []
    async with paused_cluster(seed=seed, preemption=True) as cluster:
        quotas = await build(cluster, dice, 4, guarantees=True)
        totals = {view.spec.id: view.total for view in await cluster.client.agents()}
        cluster.client.listen(PodUpdates, lambda event: heard.extend(event.updates))
        await cluster.client.call(WatchPods())
        for step in range(16):
            name, many = f"p{step}", dice.randint(1, 8) if step < 6 else 1
            gang = (
                {"gang": name, "replicas": 3, "gang_min": dice.choice([None, 2])}
                if dice.random() < 0.2
                else {}
            )
            pod = random_pod(
                dice, name, priority=dice.randint(0, 3), grace_period=3, **{"replicas": many} | gang
            )
            before = {each.id: each for each in await list_pods(cluster.client)}
            heard.clear()
            await submit(cluster, pod, role=dice.choice(ROLES[:2] if step < 4 else ROLES))
            await cluster.advance(40)
            after = {each.id: each for each in await list_pods(cluster.client)}
            victims = [each for each in heard if each.state == "pending"]
            started = {each.id for each in heard if each.state == "bound"}
            for victim in victims:
                kind, taker = victim.message.split()[2:4]
                assert any(
                    each == taker or (kind == "gang" and each.startswith(taker + "-")) for each in started
                )
            if len({each.message for each in victims}) == 1 and not quotas:
                check_none_could_be_spared(victims, before, after, heard, totals)
            for view in await cluster.client.roles():
                assert all(view.used.get(name, 0) <= limit for name, limit in view.limits.items())
        await cluster.advance(5000)  # A nomination that lapses may let a gang start, whose rest then evicts.
        evictions = (await cluster.client.summary()).counters["evictions"]
        await cluster.advance(20_000)
        assert (await cluster.client.summary()).counters["evictions"] == evictions
        await audit(cluster)


def check_none_could_be_spared(victims, before, after, heard, totals):
    """Each single victim, put back beside the taker and all who stayed, would overfill its node."""
    taker, gone = victims[0].message.split()[3], {each.id for each in victims}
    last_gone = max(each.time for each in victims)
    came = [each for each in heard if each.state == "bound" and each.id not in gone]
    came = [
        each for each in came if each.time < last_gone or each.id == taker or each.id.startswith(taker + "-")
    ]
    for victim in (before[each] for each in gone if each in before and not before[each].gang):
        stayed = [each for each in before.values() if each.node == victim.node and each.id not in gone]
        there = [victim, *stayed, *(after[each.id] for each in came if each.node == victim.node)]
        assert Resources.total(each.resources for each in there) not in totals[victim.node]
