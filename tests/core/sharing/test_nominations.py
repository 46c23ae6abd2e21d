"""Nomination and backfill, by example."""

from apportion.agents import BatchFramework, delete_pods, why_pod
from apportion.proto.messages.operators import Quota, SetQuotas
from apportion.proto.messages.pods import HOSTNAME_LABEL, PodTerm, Requirement
from support.pods import counter, job, pod, starts, states, submit, view


async def test_short_pods_backfill_kept_room_shortest_first_and_delay_nobody(cluster):
    await cluster.add_agents(1, "cpus:4")
    await submit(cluster, job("first", 2, 100), job("large", 4, 10), job("huge", 5, 1))
    await submit(cluster, pod("endless"), job("long", 1, 101), job("middling", 2, 60), job("brief", 2, 30))
    large, why = await view(cluster, "large"), await why_pod(cluster.client, "long")
    assert (large.nominated, large.expected_start, large.reason) == (
        ("agent-00000",),
        100,
        "nominated to agent-00000",
    )
    await cluster.advance(95)
    why = await why_pod(cluster.client, "long")
    assert [(each.nominee, each.role, each.expected_start) for each in why.nominations] == [
        ("default/large", "*", 100)
    ]
    reasons = [(await view(cluster, name)).reason for name in ("long", "huge")]
    assert reasons == ["room is kept for pod default/large", "insufficient cpus"]
    await cluster.advance(20)
    assert await starts(cluster) == {
        "first": 0,
        "brief": 0,
        "middling": 30,
        "large": 100,
        "endless": 110,
        "long": 110,
    }
    assert await counter(cluster, "backfills") == 2


async def test_a_gang_takes_the_nodes_that_come_free_last_and_leaves_the_rest_open(cluster):
    await cluster.add_agents(4, "cpus:1")
    await submit(cluster, job("a", 1, 50), job("b", 1, 50), job("c", 1, 500))
    await submit(cluster, job("g", 1, 10, gang="g", replicas=2), pod("endless"))
    await cluster.advance(60)
    assert await starts(cluster) == {"a": 0, "b": 0, "c": 0, "endless": 0, "g-0": 50, "g-1": 50}


async def test_it_is_planned_again_when_work_ends_early(cluster):
    await cluster.add_agents(1, "cpus:4")
    await submit(
        cluster, pod("early", command="sleep 5", max_runtime=900), job("b", 1, 40), job("large", 4, 10)
    )
    assert (await view(cluster, "large")).expected_start == 900
    await cluster.advance(6)
    assert (await view(cluster, "large")).expected_start == 40


async def test_a_pod_is_ended_when_it_passes_its_max_runtime(cluster):
    await cluster.add_agents(1)
    await submit(cluster, pod("p", command="sleep 99", max_runtime=7))
    await cluster.advance(10)
    ended = await view(cluster, "p")
    assert (ended.state, ended.ended_at, ended.message) == ("failed", 7, "it ran past its max_runtime of 7 s")


async def test_a_service_does_not_idle_a_node_for_ever(cluster):
    await cluster.add_agents(2, "cpus:4")
    await submit(cluster, pod("service", replicas=2), role="services")
    await submit(cluster, pod("large", "cpus:4"), role="large")
    await submit(cluster, pod("small", command="sleep 5", replicas=500), role="small")
    running = []
    for seconds in 30, 100, 100:
        await cluster.advance(seconds)
        running.append(list((await states(cluster.client)).values()).count("running"))
    assert running == [5, 5, 8]
    await delete_pods(cluster.client, ["service-1"])
    await cluster.advance(10)
    assert (await view(cluster, "large")).state == "running"


async def test_a_pod_of_higher_priority_takes_the_place_of_a_nominee(cluster):
    await cluster.add_agents(1, "cpus:4")
    await submit(cluster, job("first", 2, 50), job("large", 4, 10))
    await submit(cluster, job("urgent", 4, 10, priority=1), pod("small", priority=2, command="sleep 50"))
    await cluster.advance(100)
    assert await starts(cluster) == {"first": 0, "small": 0, "urgent": 50, "large": 60}


async def test_small_work_under_a_shared_limit_does_not_starve_a_large_pod(cluster):
    await cluster.add_agents(4, "cpus:8;mem:8192")
    await cluster.client.call(SetQuotas([Quota("eng", limits={"cpus": 6})]))
    await cluster.simulate(BatchFramework("batch", "eng/tasks", tasks=10**6, seconds=7, per_offer=1))
    await submit(cluster, *(pod(f"s{i}", command=f"sleep {5 + i % 6}") for i in range(100)), role="eng/small")
    await cluster.advance(12)
    await submit(cluster, pod("large", "cpus:4"), role="eng/ml")
    why = await why_pod(cluster.client, "large")
    assert [each.text for each in why.limits] == ["eng is at its limit: cpus 6 of 6"]
    await cluster.advance(20)
    assert (await view(cluster, "large")).state == "running"


async def test_why_names_the_nomination_that_keeps_room_from_a_framework(cluster):
    await cluster.add_agents(1, "cpus:4")
    await submit(cluster, job("first", 2, 100), job("large", 4, 10))
    framework = await cluster.add_framework("f", "tasks")
    await cluster.advance(2)
    (role,) = (await cluster.client.why(framework.id)).roles
    assert not framework.offers
    assert [each.nominee for each in role.nominations] == ["default/large"]


async def test_parts_of_gpus_do_not_starve_a_pod_that_needs_a_whole_one(cluster):
    await cluster.add_agents(1, "cpus:64;gpus:2")
    parts = [pod(f"s{i}", "gpus:0.3", command=f"sleep {10 + i * 7 % 11}") for i in range(200)]
    await submit(cluster, *parts, role="parts")
    await cluster.advance(25)
    await submit(cluster, pod("whole", "gpus:1"), role="whole")
    await cluster.advance(40)
    assert (await view(cluster, "whole")).state == "running"


async def test_a_stream_of_pods_that_it_must_avoid_does_not_starve_a_pod(cluster):
    await cluster.add_agents(2, "cpus:4")
    noisy = [pod(f"s{i}", labels={"app": "noisy"}, command=f"sleep {10 + i * 7 % 11}") for i in range(200)]
    await submit(cluster, *noisy, role="noisy")
    await cluster.advance(25)
    apart = PodTerm(HOSTNAME_LABEL, (Requirement("app", "In", ("noisy",)),))
    await submit(cluster, pod("quiet", anti_affinity=(apart,)), role="quiet")
    await cluster.advance(40)
    assert (await view(cluster, "quiet")).state == "running"
