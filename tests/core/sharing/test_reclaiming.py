"""Preemption, by example."""

import pytest

from apportion.agents import BatchFramework
from apportion.allocator.testing import paused_cluster
from apportion.proto.messages.operators import Quota, SetQuotas
from apportion.proto.messages.pods import ClusterObjects, CountPods, DisruptionBudget, Requirement
from support.pods import counter, pod, starts, states, submit, view


@pytest.fixture
async def cluster():
    async with paused_cluster(preemption=True) as cluster:
        await cluster.add_agents(2, "cpus:4;mem:4096")
        yield cluster


async def running(cluster, *roles):
    return [(await cluster.client.call(CountPods(role)))["running"] for role in roles]


async def pending(cluster):
    return [name for name, state in (await states(cluster.client)).items() if state == "pending"]


async def test_a_victim_gets_its_grace_and_then_waits_in_its_old_place(cluster):
    await submit(cluster, pod("old", "cpus:4"))
    await cluster.advance(1)
    await submit(cluster, pod("young", "cpus:4", grace_period=20), pod("later", "cpus:4"))
    await submit(cluster, pod("urgent", "cpus:4", priority=1, command="sleep 5"))
    assert (await view(cluster, "urgent")).expected_start == 21
    await cluster.advance(22)
    young = await view(cluster, "young")
    assert (young.state, young.evictions, young.message) == (
        "pending",
        1,
        "evicted for pod default/urgent of role *",
    )
    await cluster.advance(5)
    assert await starts(cluster) == {"old": 0, "urgent": 21, "young": 26}
    assert await counter(cluster, "evictions") == 1


@pytest.mark.parametrize(("preemption", "policy"), [(False, "PreemptLowerPriority"), (True, "Never")])
async def test_nobody_is_evicted_unless_that_is_asked_for(preemption, policy):
    async with paused_cluster(preemption=preemption) as cluster:
        await cluster.add_agents(1)
        await submit(cluster, pod("low", replicas=4))
        await submit(cluster, pod("high", priority=9, preemption_policy=policy), role="other")
        await cluster.advance(100)
        assert await pending(cluster) == ["high"]


async def test_roles_are_levelled_whatever_their_priorities_and_no_further(cluster):
    await cluster.client.set_weights({"b": 3})
    await submit(cluster, pod("a", priority=9, replicas=7), pod("least"), role="a")
    await submit(cluster, pod("b", priority=-9, replicas=20), role="b")
    await cluster.advance(500)
    assert await running(cluster, "a", "b") == [2, 6]
    assert (await view(cluster, "least")).evictions == 1
    assert await counter(cluster, "evictions") == 6


@pytest.mark.parametrize("taker", ["pods", "framework"])
async def test_an_idle_guarantee_is_lent_and_taken_back(cluster, taker):
    await cluster.client.call(SetQuotas([Quota("owner", {"cpus": 6})]))
    await submit(cluster, pod("borrower", replicas=8, grace_period=1), role="other")
    assert await running(cluster, "other") == [8]
    if taker == "pods":
        await submit(cluster, pod("owed", replicas=8), role="owner")
    else:
        await cluster.simulate(BatchFramework("batch", "owner", tasks=8, seconds=10**4))
    await cluster.advance(100)
    assert {each.role: each.used["cpus"] for each in await cluster.client.roles()} == {"other": 2, "owner": 6}


@pytest.mark.parametrize(("minimum", "cpus", "evicted"), [(None, 2, 4), (3, 2, 1), (3, 4, 4)])
async def test_a_gang_goes_whole_or_down_to_its_minimum(cluster, minimum, cpus, evicted):
    await submit(cluster, pod("g", "cpus:2", gang="g", gang_min=minimum, replicas=4))
    await submit(cluster, pod("urgent", f"cpus:{cpus}", priority=1, command="sleep 20"))
    await cluster.advance(40)
    assert len(await pending(cluster)) == evicted
    await cluster.advance(20)
    assert await running(cluster, "*") == [4]


async def test_nothing_is_evicted_for_a_gang_that_could_not_start_and_no_task_ever_is(cluster):
    await cluster.simulate(BatchFramework("batch", "*", tasks=1, seconds=10**4))
    await cluster.advance(2)
    await submit(cluster, pod("low", replicas=7))
    await submit(cluster, pod("g", "cpus:4", gang="g", replicas=2, priority=1))
    await cluster.advance(300)
    assert await counter(cluster, "evictions") == 0


async def test_priority_also_makes_room_under_a_limit(cluster):
    await cluster.client.call(SetQuotas([Quota("a", limits={"cpus": 4})]))
    await submit(cluster, pod("low", replicas=4), role="a")
    await submit(cluster, pod("high", "cpus:2", priority=1), role="a")
    await cluster.advance(100)
    assert (await view(cluster, "high")).state == "running"
    assert await counter(cluster, "evictions") == 2


async def test_a_budget_steers_evictions_elsewhere_also_after_a_restart(cluster):
    budget = DisruptionBudget("db", (Requirement("app", "In", ("db",)),), min_available=1)
    database, other = pod("db", "cpus:4", labels={"app": "db"}), pod("other", "cpus:4", priority=1)
    await submit(cluster, database, other, objects=ClusterObjects(budgets=(budget,)))
    await cluster.restart()
    await submit(cluster, pod("urgent", "cpus:4", priority=2))
    await cluster.advance(40)
    assert await pending(cluster) == ["other"]


async def test_an_eviction_goes_on_across_a_restart_and_is_not_made_twice(cluster):
    await submit(cluster, pod("low", "cpus:4", replicas=2))
    await submit(cluster, pod("urgent", "cpus:4", priority=1))
    await cluster.advance(10)
    await cluster.restart()
    await cluster.advance(60)
    await cluster.restart()
    assert sorted([(await view(cluster, f"low-{i}")).evictions for i in range(2)]) == [0, 1]
    assert (await view(cluster, "urgent")).state == "running"


@pytest.mark.parametrize("order", [1, -1])
async def test_a_gang_does_not_gather_on_the_room_for_which_another_has_evicted(cluster, order):
    here, there = [each.spec.id for each in await cluster.client.agents()][::order]
    placed = [("a", here, 0), ("b", here, 1), ("c", there, 0), ("d", there, 9)]
    await submit(
        cluster, *(pod(name, "cpus:2", node=node, priority=priority) for name, node, priority in placed)
    )
    await submit(cluster, pod("m", "cpus:2", gang="g", replicas=2, priority=3))
    await submit(cluster, pod("pinned", "cpus:2", node=here, priority=2))
    await cluster.advance(60)
    assert await pending(cluster) == ["a", "b", "c"]
