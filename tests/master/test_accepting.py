import math

import pytest

from apportion.proto import Refusal
from apportion.proto.messages.agents import KillTask, RunTask
from apportion.proto.messages.frameworks import Accept, Decline, Shutdown, Update
from apportion.proto.messages.operations import Launch, LaunchGroup
from apportion.proto.messages.tasks import Executor
from support.scene import MACHINE, R, paused, task

EXECUTOR = Executor("e", R("cpus:0.5;mem:32"))


async def test_a_launch_reaches_the_agent_and_the_rest_is_offered_again(scene):
    agent, framework, offers = await scene.offered()
    spec = task("t", "cpus:1.5;mem:96;ports:[31003-31003]")
    await framework.launch(offers, spec)
    assert await agent.heard(RunTask) == [RunTask("a", framework.id, "*", spec)]
    await scene.advance(1)
    [again] = await framework.offers()
    assert again.resources == R("cpus:2.5;mem:4000;disk:1000;ports:[31000-31002,31004-31009]")


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (task("good"), "duplicate task id"),
        (task("bad", agent_id="elsewhere"), "is for agent 'elsewhere'"),
        (task("bad", ""), "no resources"),
        (task("bad", command=None), "exactly one of"),
        (task("bad", executor=EXECUTOR), "exactly one of"),
        (task("bad", "cpus:3.001"), "is on offer"),
        (task("bad", "cpus:1;ports:[31000-31000]"), "is on offer"),
        (task("bad", "mem:1000B"), "thousandths"),
        (task("bad", "gpus:0.5"), "whole GPUs"),
        (task(""), "task id is empty"),
    ],
)
async def test_an_invalid_task_gets_an_error_while_the_others_launch(scene, bad, cause):
    agent, framework, offers = await scene.offered()
    await framework.launch(offers, task("good", "cpus:1;ports:[31000-31000]"), bad, task("last"))
    [update] = await framework.heard(Update)
    assert (update.state, update.reason, update.uuid) == ("error", "task_invalid", None)
    assert cause in update.message
    assert [order.task.task_id for order in await agent.heard(RunTask)] == ["good", "last"]
    assert (await scene.summary()).used == {"cpus": 2, "mem": 64}


@pytest.mark.parametrize(("capabilities", "state"), [((), "lost"), (("PARTITION_AWARE",), "dropped")])
@pytest.mark.parametrize("choice", ["stale", "twice", "two agents"])
async def test_invalid_offers_lose_the_tasks_and_set_no_filter(scene, choice, capabilities, state):
    await scene.agent("b")
    _, framework, (first, second) = await scene.offered(capabilities=capabilities)
    other = {"stale": 999, "twice": first.id, "two agents": second.id}[choice]
    await framework.call(Accept(framework.id, [first.id, other], [Launch([task("t")])], 100))
    assert await framework.updates() == [("t", state, "invalid_offers")]
    await scene.advance(1)
    assert first.agent.id in {offer.agent.id for offer in await framework.offers()}


async def test_one_framework_cannot_use_or_decline_anothers_offer(scene):
    _, _, offers = await scene.offered()
    thief = await scene.framework()
    await thief.launch(offers, task("t"))
    await thief.call(Decline(thief.id, [offers[0].id]))
    assert await thief.updates() == [("t", "lost", "invalid_offers")]
    assert (await scene.summary()).gauges["offers"] == 1


async def test_a_decline_filters_for_five_seconds_unless_told(scene):
    _, framework, [offer] = await scene.offered()
    await scene.advance(0.5)
    await framework.call(Decline(framework.id, [offer.id, 12345]))
    await scene.advance(5)
    assert await framework.offers() == []
    await scene.advance(0.5)
    assert [again.resources for again in await framework.offers()] == [R(MACHINE)]


async def test_a_refusal_time_must_be_a_number_but_may_be_endless(scene):
    _, framework, [offer] = await scene.offered()
    with pytest.raises(Refusal, match="refuse_seconds"):
        await framework.call(Decline(framework.id, [offer.id], math.nan))
    await framework.call(Decline(framework.id, [offer.id], math.inf))
    await scene.advance(364 * 86400)
    assert await framework.offers() == []
    await scene.advance(2 * 86400)
    assert len(await framework.offers()) == 1


async def test_an_unanswered_offer_times_out_with_no_filter():
    async with paused(offer_timeout=2.5) as scene:
        _, framework, [offer] = await scene.offered()
        await scene.advance(2.4)
        assert await framework.rescinded() == []
        await scene.advance(0.6)
        assert await framework.rescinded() == [offer.id]
        assert [again.made_at for again in await framework.offers()] == [3]


async def test_an_executor_is_charged_once_while_it_has_tasks(scene):
    agent, framework, offers = await scene.offered()
    await framework.launch(offers, *(task(name, command=None, executor=EXECUTOR) for name in "xy"))
    assert (await scene.summary()).used["cpus"] == 2.5
    await framework.call(Shutdown(framework.id, "a", "e"))
    assert [order.task_id for order in await agent.heard(KillTask)] == ["x", "y"]
    await agent.report(framework, "x", "killed")
    assert (await scene.summary()).used["cpus"] == 1.5
    await agent.report(framework, "y", "killed")
    assert (await scene.summary()).used == {}


async def test_a_group_starts_whole_or_not_at_all_and_fails_together(scene):
    agent, framework, offers = await scene.offered()
    too_big = LaunchGroup(EXECUTOR, [task("x", "cpus:2"), task("y", "cpus:2")])
    await framework.accept(offers, too_big, LaunchGroup(EXECUTOR, [task("p"), task("q")]))
    assert await framework.updates() == [(name, "error", "task_group_invalid") for name in "xy"]
    assert [order.task.task_id for order in await agent.heard(RunTask)] == ["p", "q"]
    await agent.report(framework, "p", "failed")
    assert [order.task_id for order in await agent.heard(KillTask)] == ["q"]
