"""An external cluster's pods, as a bridge mirrors them."""

import pytest

from apportion.agents import delete_pods
from apportion.proto import Refusal, Resources
from apportion.proto.messages.agents import AgentSpec, RegisterAgents, Registration
from apportion.proto.messages.external import Decisions, ExternalPod, MirrorObjects, MirrorPods, WhyPending
from apportion.proto.messages.pods import Claim, GetStorage, Storage, StorageClass, Volume
from support.pods import audit, pod, states, submit


@pytest.fixture
async def mirror(cluster):
    async with cluster.connect() as bridge:
        nodes = [AgentSpec(name, Resources.parse("cpus:4"), external=True) for name in "ab"]
        await bridge.call(RegisterAgents([Registration(node) for node in nodes]))
        heard = []
        bridge.listen(Decisions, heard.append)

        async def mirror(*pods, gone=()):
            heard.clear()
            assert not await bridge.call(MirrorPods(list(pods), [f"default/{name}" for name in gone]))
            await bridge.settle()
            mirror.preemptions = [each for event in heard for each in event.preemptions]
            mirror.bindings = [each for event in heard for each in event.bindings]
            return {each.id.removeprefix("default/"): each.node for each in mirror.bindings}

        mirror.bridge = bridge
        yield mirror
    await cluster.settle()
    assert not await states(cluster.client) or "own" in await states(cluster.client)
    await audit(cluster)


async def test_other_schedulers_pods_take_room_and_are_never_victims(cluster, mirror):
    theirs = [ExternalPod(pod(node, f"cpus:{cpus}"), node=node) for node, cpus in (("a", 4), ("b", 2))]
    ours = [ExternalPod(pod(name, "cpus:2", priority=1), "eng") for name in ("first", "second")]
    assert await mirror(*theirs, *ours) == {"first": "b"}
    assert not mirror.preemptions
    assert "insufficient cpus" in (await mirror.bridge.call(WhyPending(["default/second"])))["default/second"]
    assert await mirror(gone=["a"]) == {"second": "a"}
    await submit(cluster, pod("own"))
    assert await states(cluster.client) == {"first": "bound", "second": "bound", "own": "pending"}
    with pytest.raises(Refusal, match="in its own cluster"):
        await delete_pods(cluster.client, ["first"])


async def test_a_victim_holds_its_room_until_it_is_gone(mirror):
    low = [ExternalPod(pod(node, "cpus:4", priority=i), "eng", node) for i, node in enumerate("ab")]
    assert await mirror(*low, ExternalPod(pod("high", "cpus:4", priority=5), "eng")) == {}
    ((victim,), (nominee,)) = mirror.preemptions[0].victims, mirror.preemptions[0].nominated
    assert (victim.id, nominee.id, nominee.node) == ("default/a", "default/high", "a")
    assert await mirror(ExternalPod(low[0].pod, "eng", "a", terminating=True)) == {}
    assert not mirror.preemptions
    assert await mirror(gone=["a"]) == {"high": "a"}


async def test_a_gang_comes_one_by_one_and_a_failed_binding_is_made_again(mirror):
    members = [ExternalPod(pod(f"m{i}", "cpus:3", gang="g", gang_min=2), "eng") for i in range(2)]
    assert await mirror(members[0]) == {}
    assert await mirror(members[1]) == {"m0": "a", "m1": "b"}
    assert await mirror(ExternalPod(members[0].pod, "eng", "a"), members[1]) == {"m1": "b"}


async def test_volumes_are_chosen_with_the_node_and_go_with_the_bridge(cluster, mirror):
    storage = Storage((StorageClass("s"),), (Volume("v", 1, "s"),), (Claim("c", 1, storage_class="s"),))
    await mirror.bridge.call(MirrorObjects(storage))
    for _ in range(2):
        await mirror(ExternalPod(pod("db", claims=("c",)), "eng"))
        assert mirror.bindings[0].volumes == {"default/c": "v"}
    await mirror.bridge.call(
        MirrorObjects(gone={"claims": ["default/c"], "volumes": ["v"], "classes": ["s"]})
    )
    assert not await cluster.client.call(GetStorage())
