"""Gangs: minimums, topology, ranks and names."""

import pytest

from apportion.agents import delete_pods, list_pods, submit_pods
from apportion.proto import Refusal
from apportion.proto.messages.pods import DeletePods, KillPods
from support.pods import audit, job, nodes, pod, starts, states, submit, view


def member(name, size="cpus:2", **fields):
    return pod(name, size, **{"gang": "g", "gang_min": 3} | fields)


async def test_members_may_come_one_by_one_and_across_a_restart(cluster):
    await cluster.add_agents(2, "cpus:4")
    for name in "ab":
        await submit(cluster, member(name, command="sleep 5"))
    assert (await view(cluster, "a")).reason == "its gang has 2 of the 3 members that it needs"
    await cluster.restart()
    await submit(cluster, *(member(name, command="sleep 5") for name in "cde"), member("f", "cpus:9"))
    await cluster.advance(20)
    assert await starts(cluster) == {"a": 0, "b": 0, "c": 0, "d": 0, "e": 5}
    await cluster.restart()
    await submit(cluster, member("late"))
    assert (await view(cluster, "late")).state == "running"


async def test_a_gang_is_named_within_its_namespace_and_keeps_its_role(cluster):
    await cluster.add_agents(2, "cpus:4")
    await submit(cluster, member("a", replicas=2), member("b", namespace="other"))
    assert set((await states(cluster.client)).values()) == {"pending"}
    with pytest.raises(Refusal, match="belongs to another principal or role"):
        await submit_pods(cluster.client, [member("c")], "other")
    with pytest.raises(Refusal, match="differ in gang_min"):
        await submit_pods(cluster.client, [member("c", gang_min=2)])
    await delete_pods(cluster.client, ["a-0"])
    assert set((await states(cluster.client)).values()) == {"pending"}


async def test_later_members_follow_into_the_domain_of_the_first(cluster):
    await cluster.add_agents(1, "cpus:4", labels={"rack": "small"})
    large = await cluster.add_agents(2, "cpus:4", labels={"rack": "large"})
    await submit(cluster, member("m", gang_topology="rack", replicas=5))
    assert sorted(filter(None, (await nodes(cluster.client)).values())) == sorted(large * 2)


@pytest.mark.parametrize("policy", ["default", "pack", "random"])
async def test_a_gang_that_plainly_fits_starts(cluster, policy):
    await cluster.add_agents(2, "cpus:12")
    await submit(
        cluster, *(pod(f"m{i}", f"cpus:{n}", gang="g") for i, n in enumerate([6, 6, 4, 4, 4])), policy=policy
    )
    assert set((await states(cluster.client)).values()) == {"running"}


async def test_members_learn_their_ranks_and_where_the_first_runs(cluster):
    await cluster.add_agents(3, "cpus:4")
    await submit(cluster, pod("a", "cpus:1", gang="g"), pod("b", "cpus:4", gang="g", replicas=2))
    tasks = sorted(await cluster.client.tasks(), key=lambda each: each.spec.task_id)
    assert [(each.spec.gang.rank, each.spec.gang.size) for each in tasks] == [(0, 3), (1, 3), (2, 3)]
    assert len({(each.spec.gang.id, each.spec.gang.first_address) for each in tasks}) == 1


async def test_pods_are_deleted_by_workload_or_killed_and_kept(cluster):
    await cluster.add_agents(1)
    web, job = (
        pod(name, controller=f"{kind}/web", replicas=2) for name, kind in (("d", "Deployment"), ("j", "Job"))
    )
    await submit(cluster, web, job, pod("plain", namespace="ml", replicas=2), pod("one"))
    with pytest.raises(Refusal, match="could be 'Deployment/web' or 'Job/web'"):
        await cluster.client.call(DeletePods(workloads=("web",)))
    with pytest.raises(Refusal, match="no workload of that name"):
        await cluster.client.call(DeletePods(workloads=("one", "nothing")))
    assert await cluster.client.call(DeletePods(workloads=("deployment/web", "ml/plain"))) == 4
    assert await cluster.client.call(KillPods(("one", "j-0"))) == 2
    await cluster.settle()
    assert await states(cluster.client) == {"j-0": "killed", "j-1": "running", "one": "killed"}


async def test_a_large_gang_starts_on_the_room_kept_for_it_with_a_gpu_for_each_member(cluster):
    await cluster.add_agents(150, "cpus:8;gpus:8")
    await submit(cluster, job("early", 8, 10))
    await submit(cluster, pod("m", "cpus:1;gpus:1", gang="g", replicas=1200), pod("late"))
    assert await starts(cluster) == {"early": 0}
    await cluster.advance(10)
    members = [each for each in await list_pods(cluster.client) if each.gang]
    assert {(each.state, each.bound_at) for each in members} == {("running", 10)}
    assert len({(each.node, *each.gpus) for each in members}) == 1200
    assert sorted(each.spec.gang.rank for each in await cluster.client.tasks() if each.spec.gang) == list(
        range(1200)
    )
    await audit(cluster)
