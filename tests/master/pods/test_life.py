"""A pod from submission to its end."""

import pytest

from apportion.agents.client.pods import delete_pods, list_pods, submit_pods, why_pod
from apportion.allocator.placement import Filter, Policy
from apportion.allocator.testing import paused_cluster
from apportion.proto import Refusal, Resources, limits
from apportion.proto.messages.agents import AgentSpec, Taint
from apportion.proto.messages.operators import DrainAgent, RemoveAgent, SetAllowList
from apportion.proto.messages.pods import (
    HOSTNAME_LABEL,
    Claim,
    CountPods,
    DeletePods,
    DeleteStorage,
    GetPods,
    GetStorage,
    HostPort,
    NodeTerm,
    PodTerm,
    PodUpdates,
    Requirement,
    Spread,
    Storage,
    StorageClass,
    Toleration,
    Volume,
    WatchPods,
)
from support.pods import audit, nodes, pod, states, submit

WEB = (Requirement("app", "In", ("web",)),)


def machine(name, resources="cpus:4;mem:4096", **fields):
    return AgentSpec(name, Resources.parse(resources), **fields)


def local_volume(name, node, size=10):
    return Volume(
        name, size, "local", node_affinity=(NodeTerm((Requirement(HOSTNAME_LABEL, "In", (node,)),)),)
    )


async def test_each_stage_is_timed_and_told():
    async with paused_cluster(start_delay=2) as cluster:
        heard = []
        cluster.client.listen(PodUpdates, lambda event: heard.extend(event.updates))
        await cluster.client.call(WatchPods())
        await submit(cluster, pod("a", command="sleep 5"))
        await cluster.advance(3)
        await cluster.register([machine("n")])
        await cluster.advance(20)
        (view,) = await list_pods(cluster.client)
    assert (view.submitted_at, view.bound_at) == (0, 3)
    assert 3 < view.running_at == pytest.approx(view.ended_at - 5)
    assert [(each.state, each.time, each.node) for each in heard] == [
        ("bound", 3, "n"),
        ("running", view.running_at, "n"),
        ("finished", view.ended_at, "n"),
    ]


async def test_priority_then_age_and_a_pod_that_fits_nowhere_blocks_no_one(cluster):
    sizes = {"old": 1, "middle": 1.5, "young": 1}
    queued = [pod(name, f"cpus:{cpus}", command="sleep 1") for name, cpus in sizes.items()]
    await submit(
        cluster, pod("huge", "cpus:99", priority=9), *queued, pod("urgent", priority=1, command="sleep 1")
    )
    await cluster.register([machine("n", max_pods=1)])
    await cluster.advance(10)
    bound = {view.id: view.bound_at for view in await list_pods(cluster.client)}
    assert list(bound.values()) == [None, 1, 2, 3, 0]


async def test_a_waiting_pod_is_tried_again_only_when_something_could_help():
    searches = []

    class Counting(Filter):
        name, reads = "counting", "cluster"

        def check(self, pod, rows):
            searches.append(pod.spec.name)
            yield "never", pod.spec.name != "stuck"

        def eased(self, pod, news):
            return False

    async with paused_cluster(policy=Policy("counted", {}, [Counting])) as cluster:
        await cluster.register([machine("a", labels={"pool": "a"}), machine("b", labels={"pool": "b"})])
        await submit(cluster, pod("stuck", node_selector={"pool": "a"}))
        await submit(cluster, pod("other", command="sleep 1", node_selector={"pool": "b"}, replicas=12))
        await cluster.advance(60)
        assert searches.count("stuck") == 1
        await submit(cluster, pod("neighbour", "cpus:2", command="sleep 1", node_selector={"pool": "a"}))
        await cluster.advance(5)
        assert searches.count("stuck") > 1


async def test_a_policy_that_raises_stops_only_its_pods():
    class Broken(Filter):
        name = "broken"

        def check(self, pod, rows):
            raise KeyError("oops")

    async with paused_cluster(policy=Policy("broken", {}, [Broken])) as cluster:
        await cluster.add_agents(1)
        await submit(cluster, pod("a"), pod("b", policy="pack"))
        assert await states(cluster.client) == {"a": "pending", "b": "running"}
        with pytest.raises(Refusal, match="policy failed: KeyError"):
            await why_pod(cluster.client, "a")


async def test_a_gang_is_placed_whole_or_not_at_all(cluster):
    await cluster.register([machine("a"), machine("b")])
    await submit(cluster, pod("g", "cpus:3", gang="g", replicas=3), pod("single"))
    assert await nodes(cluster.client) == {"g-0": None, "g-1": None, "g-2": None, "single": "a"}
    assert "its gang of 3 does not fit" in (await why_pod(cluster.client, "g-1")).message
    await cluster.register([machine("c")])
    await cluster.settle()
    assert set((await states(cluster.client)).values()) == {"running"}
    await audit(cluster)


async def test_deleting_one_of_a_waiting_gang_ends_the_rest(cluster):
    await submit(cluster, pod("g", gang="g", replicas=3))
    await delete_pods(cluster.client, ["g-1"])
    await cluster.add_agents(1)
    await cluster.settle()
    assert await states(cluster.client) == {"g-0": "killed", "g-2": "killed"}


async def test_a_gangs_member_may_need_a_later_one_near(cluster):
    await cluster.add_agents(3)
    follower = pod("follower", "cpus:2", gang="g", affinity=(PodTerm(HOSTNAME_LABEL, WEB),))
    await submit(cluster, follower, pod("leader", gang="g", labels={"app": "web"}))
    placed = await nodes(cluster.client)
    assert placed["follower"] == placed["leader"] is not None


async def test_pods_wake_when_others_come_and_go(cluster):
    await cluster.register([machine("a")])
    near, far = ({kind: (PodTerm(HOSTNAME_LABEL, WEB),)} for kind in ("affinity", "anti_affinity"))
    await submit(cluster, pod("near", **near))
    await submit(cluster, pod("web", "", labels={"app": "web"}, command="sleep 5"))
    await submit(cluster, pod("far", **far))
    assert await states(cluster.client) == {"near": "running", "web": "running", "far": "pending"}
    await cluster.advance(5)
    assert (await states(cluster.client))["far"] == "running"


async def test_pods_wake_when_a_node_changes_or_goes(cluster):
    tainted = machine("b", taints=(Taint("k", "NoSchedule"),))
    await cluster.register([machine("a"), tainted])
    await submit(cluster, pod("w", labels={"app": "web"}, spread=(Spread(HOSTNAME_LABEL, WEB),), replicas=4))
    assert list((await nodes(cluster.client)).values()) == ["a", None, None, None]
    await cluster.agents.update(machine("b", max_pods=1))
    await cluster.settle()
    assert list((await nodes(cluster.client)).values()) == ["a", "b", "a", None]
    await cluster.client.call(RemoveAgent("b"))
    await cluster.settle()
    assert list((await states(cluster.client)).values()) == ["running", "lost", "running", "running"]


async def test_pods_keep_off_agents_that_are_drained_or_not_allowed(cluster):
    await cluster.register([machine("a"), machine("b"), machine("c", cordoned=True)])
    await submit(cluster, pod("first"))
    await cluster.client.call(DrainAgent("a"))
    await cluster.client.call(SetAllowList(["a", "c"]))
    await submit(cluster, pod("second"), pod("tolerant", tolerations=(Toleration(),)))
    assert await states(cluster.client) == {"first": "killed", "second": "pending", "tolerant": "running"}
    await cluster.client.call(SetAllowList(None))
    await cluster.settle()
    assert (await nodes(cluster.client))["second"] == "b"


async def test_why_accounts_for_every_node_and_gives_a_placed_pods_scores(cluster):
    tainted = machine("t", "cpus:8", taints=(Taint("k", "NoSchedule", "v"),))
    await cluster.register([machine("a"), machine("b"), machine("small", "cpus:1"), tainted])
    await submit(cluster, pod("big", "cpus:5", namespace="team"), pod("fits", "cpus:4;mem:1024"))
    why = await why_pod(cluster.client, "big")
    assert why.message == "0 of 4 nodes fit: insufficient cpus (3); untolerated taint k=v:NoSchedule (1)"
    why = await why_pod(cluster.client, "default/fits")
    assert (why.state, why.node, why.feasible) == ("running", "a", 2)
    assert why.scores[0].scores == pytest.approx(
        {"least_allocated": 37, "balanced": 62, "taints": 300}, abs=0.5
    )
    assert [each.node for each in why.scores] == ["a", "b"]


async def test_claims_bind_on_first_use_and_stay_bound(cluster):
    client = cluster.client
    await cluster.register([machine("a"), machine("b")])
    await submit(cluster, pod("db", claims=("data",), command="sleep 1"))
    assert "claim default/data does not exist" in (await why_pod(client, "db")).message
    volumes = (local_volume("tiny", "a", 1), local_volume("huge", "b", 99), local_volume("snug", "b"))
    storage = Storage((StorageClass("local", default=True),), volumes, (Claim("data", 5),))
    await submit(cluster, storage=storage)
    with pytest.raises(Refusal, match="in use by a pod"):
        await client.call(DeleteStorage(claims=("data",)))
    await cluster.advance(2)
    await submit(cluster, pod("db", claims=("data",), command="sleep 1"), storage=storage)
    assert await nodes(client) == {"db": "b"}
    assert [claim.volume for claim in (await client.call(GetStorage())).claims] == ["snug"]
    await cluster.advance(2)
    with pytest.raises(Refusal, match="is bound to claim"):
        await client.call(DeleteStorage(volumes=("snug",)))
    with pytest.raises(Refusal, match="asks for something else"):
        await submit(cluster, storage=Storage(claims=(Claim("data", 6),)))
    await client.call(DeleteStorage(claims=("data",)))
    left = await client.call(GetStorage(after="volume/huge"))
    assert [(volume.name, volume.available) for volume in left.volumes] == [("snug", False), ("tiny", True)]


async def test_pods_are_listed_in_pages_and_deleted_in_bulk(cluster):
    client = cluster.client
    await cluster.add_agents(1)
    await submit(cluster, pod("a", replicas=1200), role="eng/web")
    await submit(cluster, pod("b", namespace="other"), role="ops")
    assert len(await list_pods(client, role="eng")) == 1200
    assert [view.id for view in await client.call(GetPods(limit=2, state="pending"))] == [
        "default/a-4",
        "default/a-5",
    ]
    assert await client.call(DeletePods(all=True, role="eng")) == 1200
    await cluster.settle()
    assert await states(client) == {"other/b": "running"}
    assert sum((await client.call(CountPods())).values()) == 1
    await audit(cluster)


async def test_only_so_many_ended_pods_are_kept(cluster, monkeypatch):
    monkeypatch.setattr(limits, "ENDED_TASKS", 3)
    await cluster.add_agents(1, "cpus:1")
    await submit(cluster, pod("a", command="sleep 1", replicas=5))
    await cluster.advance(10)
    assert await states(cluster.client) == dict.fromkeys(["a-2", "a-3", "a-4"], "finished")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (pod("taken"), "already exists, and is pending"),
        (pod("good"), "given twice"),
        (pod("a/b"), "contains a '/'"),
        (pod(""), "pod name is empty"),
        (pod("x", policy="nonsense"), "there is no policy 'nonsense'"),
        (pod("x", "gpus:1.5"), "whole GPUs or a part of one"),
        (pod("x", "ports:[1-2]"), "unreserved scalars only"),
        (pod("x", "mem:1e12"), "too large"),
        (pod("x", replicas=-1), "replicas must be"),
        (pod("x", replicas=9), "limit of 10 pending"),
        (pod("x", host_ports=(HostPort(0),)), "host port 0"),
        (pod("x", spread=(Spread("zone", max_skew=0),)), "max_skew"),
        (pod("x", node_affinity=(NodeTerm((Requirement("k", "Gt"),)),)), "needs one value"),
        (pod("x", labels={"k": "v" * 200_000}), "larger than the limit"),
    ],
)
async def test_one_bad_pod_refuses_the_whole_submission(cluster, monkeypatch, bad, message):
    monkeypatch.setattr(limits, "PENDING_PODS", 10)
    await submit(cluster, pod("taken"))
    with pytest.raises(Refusal, match=message):
        await submit_pods(cluster.client, [pod("good"), bad], storage=Storage(claims=(Claim("c", 1),)))
    assert await states(cluster.client) == {"taken": "pending"}
    assert not await cluster.client.call(GetStorage())
