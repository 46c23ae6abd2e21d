"""Pods and frameworks on one set of books."""

import random

import pytest

from apportion.agents import BatchFramework, HoardingFramework, delete_pods, why_pod
from apportion.allocator.testing import paused_cluster
from apportion.proto import Refusal, Resources
from apportion.proto.messages.operations import Launch, Reserve
from apportion.proto.messages.operators import Quota, SetQuotas, SetWeights
from apportion.proto.messages.pods import CountPods, HostPort
from apportion.proto.messages.queries import GetRoles, GetSummary
from apportion.proto.messages.tasks import TaskSpec
from apportion.proto.resources import Reservation
from support.pods import audit, pod, states, submit

MACHINE = "cpus:8;mem:8192;disk:1000"


async def running(cluster, role=""):
    return (await cluster.client.call(CountPods(role)))["running"]


async def rescinded(cluster):
    return (await cluster.client.call(GetSummary())).counters["rescinded"]


async def mean_shares(cluster, cpus, seconds=30):
    sums = {}
    for _ in range(seconds):
        await cluster.advance(1)
        for view in await cluster.client.call(GetRoles()):
            sums[view.role] = sums.get(view.role, 0) + view.used.get("cpus", 0) / cpus / seconds
    await audit(cluster)
    return sums


def endless(cpus, count=1500):
    dice = random.Random(1)
    return [pod(f"p{i}", f"cpus:{cpus};mem:64", command=f"sleep {dice.randint(5, 15)}") for i in range(count)]


@pytest.mark.parametrize(("weight", "pods_first"), [(3, False), (0.25, True)])
async def test_pods_and_a_framework_settle_at_their_weighted_shares(weight, pods_first):
    async with paused_cluster() as cluster:
        await cluster.add_agents(10, MACHINE)
        await cluster.client.call(SetWeights({"pods": weight}))
        if pods_first:
            await submit(cluster, *endless(1, 900), role="pods")
        await cluster.simulate(BatchFramework("batch", "tasks", tasks=10**6, seconds=7))
        await cluster.advance(1)
        if not pods_first:
            await submit(cluster, *endless(1, 900), role="pods")
        await cluster.advance(20)
        shares = await mean_shares(cluster, 80)
    assert shares["pods"] == pytest.approx(weight / (weight + 1), abs=0.05)
    assert shares["tasks"] == pytest.approx(1 / (weight + 1), abs=0.05)


async def test_a_queue_below_its_share_does_not_wait_for_the_next_tick():
    async with paused_cluster() as cluster:
        await cluster.add_agents(10, MACHINE)
        await submit(cluster, pod("brief", "cpus:1;mem:64", command="sleep 0.3", replicas=2000), role="pods")
        await cluster.simulate(BatchFramework("batch", "tasks", tasks=10**6, seconds=2))
        await cluster.advance(5)
        for _ in range(8):
            await cluster.advance(0.25)
            assert await running(cluster) == 40


async def test_small_tasks_that_end_one_by_one_do_not_starve_large_pods():
    async with paused_cluster() as cluster:
        await cluster.add_agents(20, MACHINE)
        # One task an offer, so that those on an agent start, and end, at different times.
        await cluster.simulate(BatchFramework("batch", "tasks", tasks=10**6, seconds=16, per_offer=1))
        await cluster.advance(10)
        await submit(cluster, pod("big", "cpus:4", command="sleep 60", replicas=200), role="pods")
        await cluster.advance(40)
        shares = await mean_shares(cluster, 160)
    assert shares["pods"] == pytest.approx(0.5, abs=0.05)
    assert shares["tasks"] > 0.4


async def test_small_pods_that_end_one_by_one_do_not_starve_large_tasks():
    async with paused_cluster() as cluster:
        await cluster.add_agents(20, MACHINE)
        await submit(cluster, *endless(1, 2000), role="pods")
        await cluster.advance(12)
        await cluster.simulate(
            BatchFramework("batch", "tasks", tasks=10**6, resources="cpus:4;mem:64", seconds=9)
        )
        await cluster.advance(30)
        shares = await mean_shares(cluster, 160)
    assert shares["pods"] == pytest.approx(0.5, abs=0.05)
    assert shares["tasks"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("refuse_seconds", [0, 5, 3600])
async def test_pods_get_all_that_a_framework_does_not_want(refuse_seconds):
    async with paused_cluster() as cluster:
        await cluster.add_agents(10, "cpus:8")
        framework = await cluster.add_framework("idle", "tasks")
        await submit(cluster, pod("p", replicas=100), role="pods")
        for _ in range(3):
            await framework.decline(refuse_seconds=refuse_seconds)
            await cluster.advance(1)
        assert await running(cluster) == 80


async def test_room_is_not_kept_for_long_where_tasks_have_stopped_ending():
    async with paused_cluster() as cluster:
        await cluster.add_agents(1, "cpus:4;mem:512")
        framework = await cluster.add_framework("service", "tasks")
        await cluster.settle()
        commands = {"brief": "sleep 2", "lasting": "sleep 9999"}
        tasks = [TaskSpec(name, Resources.parse("cpus:2"), command) for name, command in commands.items()]
        await framework.accept(framework.offers[0], [Launch(tasks)], refuse_seconds=0)
        await submit(cluster, pod("big", "cpus:3"), role="pods")
        await cluster.advance(5)
        assert sum(offer.resources.amount("cpus") for offer in framework.offers) == 0
        await cluster.advance(60)
        assert sum(offer.resources.amount("cpus") for offer in framework.offers) == 2


@pytest.mark.parametrize(
    ("agents", "hoarder_role", "weight", "expected"),
    [(10, "h", 1, 40), (1, "h", 1, 4), (10, "h", 3, 60), (10, "pods", 1, 40), (10, "pods/h", 1, 40)],
)
async def test_a_hoarder_gives_up_the_pods_share_and_no_more(agents, hoarder_role, weight, expected):
    async with paused_cluster() as cluster:
        await cluster.add_agents(agents, MACHINE)
        await cluster.client.call(SetWeights({"pods": weight}))
        await cluster.simulate(HoardingFramework(roles=hoarder_role))
        await cluster.settle()
        await submit(cluster, pod("p", "cpus:1;mem:64", replicas=200), role="pods")
        assert await running(cluster) == 0
        await cluster.advance(3)
        assert await running(cluster) == expected
        before = await rescinded(cluster)
        await cluster.advance(60)
        assert (await running(cluster), await rescinded(cluster)) == (expected, before)
        await audit(cluster)


async def test_pods_that_keep_ending_hold_their_share_against_a_hoarder():
    async with paused_cluster() as cluster:
        await cluster.add_agents(10, MACHINE)
        await cluster.simulate(HoardingFramework(roles="h"))
        await cluster.settle()
        await submit(cluster, *endless(1, 600), role="pods")
        await cluster.advance(20)
        assert (await mean_shares(cluster, 80))["pods"] == pytest.approx(0.5, abs=0.05)


async def test_only_offers_that_a_pod_can_use_are_rescinded():
    async with paused_cluster() as cluster:
        await cluster.add_agents(5, MACHINE)
        await cluster.add_agents(1, MACHINE, labels={"disk": "ssd"})
        await cluster.simulate(HoardingFramework(roles="h"))
        await cluster.settle()
        await submit(cluster, pod("huge", "cpus:9"), pod("picky", node_selector={"disk": "tape"}))
        await cluster.advance(30)
        assert await rescinded(cluster) == 0
        await submit(cluster, pod("fussy", node_selector={"disk": "ssd"}))
        await cluster.advance(2)
        assert await rescinded(cluster) == 1
        assert await states(cluster.client) == {"huge": "pending", "picky": "pending", "fussy": "running"}


async def test_a_hoarder_gives_way_when_the_free_room_is_anothers_guarantee():
    async with paused_cluster() as cluster:
        await cluster.add_agents(10, MACHINE)
        await cluster.client.call(SetQuotas([Quota("absent", {"cpus": 16})]))
        await cluster.simulate(HoardingFramework(roles="h"))
        await cluster.settle()
        await submit(cluster, pod("p", replicas=100), role="pods")
        await cluster.advance(5)
        assert await running(cluster) == 32
        await audit(cluster)


async def test_roles_of_pods_share_by_weight():
    async with paused_cluster() as cluster:
        await cluster.client.call(SetWeights({"a": 3}))
        for role in "ab":
            await submit(cluster, pod(role, replicas=100), role=role)
        await cluster.add_agents(5, MACHINE)
        await cluster.settle()
        assert [await running(cluster, role) for role in "ab"] == [30, 10]


async def test_a_limit_holds_pods_back_until_there_is_room_under_it():
    async with paused_cluster() as cluster:
        await cluster.add_agents(2, MACHINE)
        await cluster.client.call(SetQuotas([Quota("eng", limits={"cpus": 3})]))
        await submit(
            cluster, pod("a", "cpus:2"), pod("b", "cpus:2"), pod("c"), pod("d", "cpus:4"), role="eng/web"
        )
        assert await states(cluster.client) == {
            "a": "running",
            "b": "pending",
            "c": "running",
            "d": "pending",
        }
        assert (
            "quota lets role eng/web take 0 more cpus, and it needs 2"
            in (await why_pod(cluster.client, "b")).message
        )
        await delete_pods(cluster.client, ["a"])
        await cluster.settle()
        assert await states(cluster.client) == {"b": "running", "c": "running", "d": "pending"}
        await cluster.client.call(SetQuotas([Quota("eng")]))
        await cluster.settle()
        assert await running(cluster) == 3


async def test_offers_leave_out_host_ports_and_shared_gpus():
    async with paused_cluster() as cluster:
        await cluster.add_agents(1, "cpus:4;mem:512;gpus:2;ports:[8000-8002]")
        await submit(cluster, pod("a", "gpus:0.25", host_ports=(HostPort(8001),)))
        framework = await cluster.add_framework("f", capabilities=("GPU_RESOURCES",))
        await cluster.settle()
        (offer,) = framework.offers
        assert offer.resources == Resources.parse("cpus:4;mem:512;gpus:1;ports:[8000-8000,8002-8002]")
        await framework.launch(offer, "gpus:1;ports:[8000-8000]")
        await submit(
            cluster, pod("b", "gpus:0.75"), pod("c", "gpus:0.1"), pod("d", "", host_ports=(HostPort(8000),))
        )
        assert await states(cluster.client) == {
            "a": "running",
            "b": "running",
            "c": "pending",
            "d": "pending",
        }
        await delete_pods(cluster.client, "abcd")
        await cluster.advance(10)
        offered = Resources.total(offer.resources for offer in framework.offers)
        assert offered == Resources.parse("cpus:4;mem:512;gpus:1;ports:[8001-8002]")
        await audit(cluster)


@pytest.mark.parametrize("held", ["ports:[8001-8001]", "gpus:1.5"])
async def test_what_a_pod_keeps_out_of_offers_cannot_be_reserved(held):
    async with paused_cluster() as cluster:
        await cluster.add_agents(1, "cpus:4;mem:512;gpus:2;ports:[8000-8002]")
        await submit(cluster, pod("a", "gpus:0.25", host_ports=(HostPort(8001),)))
        [(kind, amount)] = Resources.parse(held).entries()
        reserved = Resources.of([(kind._replace(reservations=(Reservation("eng", dynamic=True),)), amount)])
        with pytest.raises(Refusal, match="is in use"):
            await cluster.client.operate("agent-00000", Reserve(reserved))


async def test_room_kept_for_part_of_a_gpu_keeps_all_of_it():
    async with paused_cluster() as cluster:
        await cluster.add_agents(1, "cpus:4;mem:512;gpus:2")
        framework = await cluster.add_framework("service", "tasks", capabilities=("GPU_RESOURCES",))
        await cluster.settle()
        commands = {"brief": "sleep 2", "lasting": "sleep 9999"}
        tasks = [TaskSpec(name, Resources.parse("cpus:2"), command) for name, command in commands.items()]
        await framework.accept(framework.offers[0], [Launch(tasks)], refuse_seconds=0)
        await submit(cluster, pod("big", "cpus:3;gpus:0.4"), role="pods")
        for _ in range(4):
            await framework.decline(refuse_seconds=0)
            await cluster.advance(1)
        assert [str(offer.resources) for offer in framework.offers] == ["gpus:1;mem:512"]


async def test_a_framework_that_can_use_no_agent_keeps_no_pod_waiting(cluster):
    await cluster.add_agents(4, "cpus:8;mem:1024;gpus:1")
    await cluster.add_framework("without-gpus", "tasks")
    await submit(cluster, *endless(1, 100), role="pods")
    for _ in range(3):
        assert await running(cluster) == 32
        await cluster.advance(4.5)


async def test_a_framework_that_comes_late_and_keeps_declining_costs_pods_little(cluster):
    await cluster.add_agents(4, MACHINE)
    await submit(cluster, *endless(1, 300), role="pods")
    framework = await cluster.add_framework("idle", "tasks")
    counts = []
    for _ in range(40):
        await cluster.advance(1)
        await framework.decline(refuse_seconds=0)
        await cluster.settle()
        counts.append(await running(cluster))
    assert min(counts) >= 24
    assert set(counts[20:]) == {32}
