import math

import pytest

from apportion.proto import Refusal
from apportion.proto.messages.agents import ForgetTask
from apportion.proto.messages.frameworks import (
    Decline,
    FrameworkSpec,
    Revive,
    Suppress,
    Teardown,
    Unsubscribed,
    UpdateFramework,
)
from apportion.proto.messages.operators import Quota, SetQuotas, SetWeights
from apportion.proto.messages.queries import GetFrameworks, GetQuotas, GetWeights
from apportion.proto.messages.why import Why
from support.scene import task


@pytest.mark.parametrize("role", ["", "a//b", "/a", "a b", "..", "a/*", "-a", "a\n", "a/" * 40 + "a"])
async def test_an_invalid_role_is_refused(scene, role):
    with pytest.raises(Refusal, match="role"):
        await scene.framework("fine", role)
    assert await scene.call(GetFrameworks()) == []


@pytest.mark.parametrize("timeout", [-1, math.nan])
async def test_an_invalid_failover_timeout_is_refused(scene, timeout):
    with pytest.raises(Refusal, match="failover_timeout"):
        await scene.framework(failover_timeout=timeout)


async def test_by_default_a_lost_connection_ends_the_framework_and_its_tasks(scene):
    agent, framework, offers = await scene.offered()
    await framework.launch(offers, task("t"))
    framework.link.close()
    assert len(await agent.heard(ForgetTask)) == 1
    assert (await scene.summary()).used == {}
    with pytest.raises(Refusal, match="has been removed"):
        await scene.framework(framework_id=framework.id)


async def test_tasks_outlive_the_connection_for_the_failover_timeout(scene):
    agent, first, offers = await scene.offered(failover_timeout=60)
    await first.launch(offers, task("t"), refuse_seconds=1000)
    first.link.close()
    await agent.report(first, "t", "running")
    await scene.advance(59)
    second = await scene.framework(framework_id=first.id, failover_timeout=60)
    assert await second.acknowledge_all() == [("t", "running")]
    await scene.advance(100)
    assert [offer.resources.amount("cpus") for offer in await second.offers()] == [3]

    second.link.close()
    await scene.advance(60)
    assert await scene.call(GetFrameworks()) == []


async def test_subscribing_again_ends_the_old_stream_and_its_offers(scene):
    _, old, [offer] = await scene.offered()
    new = await scene.framework(framework_id=old.id)
    assert [event.reason for event in await old.heard(Unsubscribed)] == ["failed_over"]
    with pytest.raises(Refusal) as refused:
        await old.call(Decline(old.id, [offer.id]))
    assert refused.value.code == "disconnected"
    old.link.close()
    await scene.advance(0)
    [fresh] = await new.offers()
    assert fresh.id != offer.id


async def test_teardown_frees_everything_and_sends_no_updates(scene):
    _, framework, offers = await scene.offered()
    await framework.launch(offers, task("t"))
    await scene.advance(1)
    await framework.call(Teardown(framework.id))
    assert await framework.updates() == []
    summary = await scene.summary()
    assert (summary.used, summary.offered, summary.gauges["frameworks"]) == ({}, {}, 0)


async def test_suppress_and_revive_go_by_role_and_refuse_a_foreign_one(scene):
    await scene.agent()
    framework = await scene.framework("x", "y")
    with pytest.raises(Refusal, match="not in role 'z'"):
        await framework.call(Suppress(framework.id, ("y", "z")))
    await framework.call(Suppress(framework.id, ("x",)))
    await scene.advance(0)
    [offer] = await framework.offers()
    assert offer.role == "y"
    await framework.call(Decline(framework.id, [offer.id], 100))
    await framework.call(Revive(framework.id, ("y",)))
    await scene.advance(0)
    assert [offer.role for offer in await framework.offers()] == ["y"]


async def test_leaving_a_role_rescinds_its_offers(scene):
    _, framework, [offer] = await scene.offered("x")
    await framework.call(UpdateFramework(framework.id, FrameworkSpec(roles=("y",))))
    assert await framework.rescinded() == [offer.id]
    await scene.advance(1)
    assert [offer.role for offer in await framework.offers()] == ["y"]


async def test_why_takes_a_name_only_if_it_is_unique(scene):
    only = await scene.framework(name="spark")
    assert (await scene.call(Why("spark"))).framework_id == only.id
    await scene.framework(name="spark")
    with pytest.raises(Refusal, match="2 frameworks are named 'spark'"):
        await scene.call(Why("spark"))


async def test_only_a_weight_for_a_role_in_use_rescinds(scene):
    _, framework, [offer] = await scene.offered("eng/web")
    await scene.call(SetWeights({"idle": 2}))
    assert await framework.rescinded() == []
    with pytest.raises(Refusal, match="weight"):
        await scene.call(SetWeights({"eng": 2, "ops": 0}))
    assert await scene.call(GetWeights()) == {"idle": 2}
    await scene.call(SetWeights({"eng": 2}))
    assert await framework.rescinded() == [offer.id]


@pytest.mark.parametrize("quota", [Quota("eng", limits={"cpus": 1}), Quota("ops", guarantees={"cpus": 3})])
async def test_a_quota_rescinds_what_stands_in_its_way(scene, quota):
    _, framework, [offer] = await scene.offered("eng/web")
    await scene.call(SetQuotas([quota]))
    assert await framework.rescinded() == [offer.id]
    await scene.advance(1)
    assert [offer.resources.amount("cpus") for offer in await framework.offers()] == [1]


async def test_quota_beyond_the_cluster_or_below_use_needs_force(scene):
    _, framework, offers = await scene.offered("eng")
    await framework.launch(offers, task("t", "cpus:2"))
    quotas = [Quota("eng", limits={"cpus": 1}), Quota("ops", guarantees={"cpus": 5})]
    for quota in quotas:
        with pytest.raises(Refusal, match="cpus"):
            await scene.call(SetQuotas([quota]))
    assert await scene.call(GetQuotas()) == []
    await scene.call(SetQuotas(quotas, force=True))
    assert await scene.call(GetQuotas()) == quotas
