import pytest

from apportion.proto import Refusal
from apportion.proto.messages.agents import (
    AgentRemoved,
    AgentSpec,
    AgentTask,
    ForgetTask,
    KillTask,
    RegisterAgents,
    Registration,
    RunTask,
    UnregisterAgents,
    UpdateAgent,
)
from apportion.proto.messages.frameworks import AgentLost, AnswerInverseOffers, InverseOffers, Kill, Teardown
from apportion.proto.messages.offers import Window
from apportion.proto.messages.operators import (
    DeactivateAgent,
    DrainAgent,
    Maintenance,
    ReactivateAgent,
    SetAllowList,
    SetMaintenance,
    StartMaintenance,
    StopMaintenance,
)
from apportion.proto.messages.queries import GetAgentLoads, GetAgents, GetMaintenance
from support.scene import R, task


async def running(scene, *names, **fields):
    agent, framework, offers = await scene.offered(**fields)
    await framework.launch(offers, *map(task, names))
    for name in names:
        await agent.report(framework, name, "running")
    await framework.acknowledge_all()
    return agent, framework


@pytest.mark.parametrize("ids", [("new", "a"), ("new", "new")])
async def test_a_duplicate_id_refuses_the_whole_batch(scene, ids):
    await scene.agent("a")
    with pytest.raises(Refusal, match="duplicate agent id"):
        await scene.call(RegisterAgents([Registration(AgentSpec(name, R("cpus:1"))) for name in ids]))
    assert (await scene.summary()).gauges["agents"] == 1


@pytest.mark.parametrize(("capabilities", "state"), [((), "lost"), (("PARTITION_AWARE",), "unreachable")])
async def test_an_agent_that_stays_away_is_removed_and_its_framework_told(scene, capabilities, state):
    agent, framework = await running(scene, "t", capabilities=capabilities)
    await scene.advance(1)
    [offer] = await framework.offers()
    agent.link.close()
    assert await framework.rescinded() == [offer.id]
    await scene.advance(74)
    assert (await framework.updates(), await framework.offers()) == ([], [])
    await scene.advance(1)
    assert await framework.updates() == [("t", state, "agent_removed")]
    assert await framework.heard(AgentLost) == [AgentLost(framework.id, "a")]
    assert (await scene.summary()).total == {}


async def test_a_returning_agent_is_squared_with_the_books(scene):
    agent, framework = await running(scene, "done", "doomed", "vanished")
    await scene.advance(1)
    await framework.launch(await framework.offers(), task("unsent"))
    agent.link.close()
    await framework.call(Kill(framework.id, "doomed"))
    brought = [
        AgentTask(framework.id, "*", task("done"), "finished"),
        AgentTask(framework.id, "*", task("doomed")),
    ]
    back = await scene.agent(running=brought, returning=True)
    assert await framework.acknowledge_all() == [("done", "finished"), ("vanished", "lost")]
    assert [order.task_id for order in await back.heard(KillTask)] == ["doomed"]
    assert [order.task.task_id for order in await back.heard(RunTask)] == ["unsent"]
    await scene.advance(100)
    assert [offer.resources.amount("cpus") for offer in await framework.offers()] == [2]


async def test_an_agent_that_takes_over_its_own_connection_with_a_new_task_has_its_offers_rescinded(scene):
    _, framework, [offer] = await scene.offered()
    await scene.agent(running=[AgentTask(framework.id, "*", task("unheard-of"))], returning=True)
    assert await framework.rescinded() == [offer.id]
    await scene.advance(1)
    assert [offer.resources.amount("cpus") for offer in await framework.offers()] == [3]


async def test_tasks_of_an_unknown_framework_wait_for_it_and_a_removed_ones_are_stopped(scene):
    gone = await scene.framework()
    await gone.call(Teardown(gone.id))
    brought = [AgentTask("old", "eng", task("t")), AgentTask(gone.id, "*", task("u"))]
    agent = await scene.agent(running=brought, returning=True)
    assert await agent.heard(ForgetTask) == [ForgetTask("a", gone.id, "u")]
    framework = await scene.framework("eng", framework_id="old")
    assert await framework.updates() == [("t", "running", "agent_reregistered")]
    await scene.advance(0)
    assert [offer.resources.amount("cpus") for offer in await framework.offers()] == [3]


async def test_an_agent_can_change_and_leave(scene):
    agent, framework, [offer] = await scene.offered()
    await agent.call(UpdateAgent(AgentSpec("a", R("cpus:2"), attributes={"rack": "r1"})))
    assert await framework.rescinded() == [offer.id]
    await scene.advance(0)
    [offer] = await framework.offers()
    assert (offer.resources, offer.agent.attributes) == (R("cpus:2"), {"rack": "r1"})
    with pytest.raises(Refusal, match="not registered on this connection"):
        await scene.call(UnregisterAgents(["a"]))
    await agent.call(UnregisterAgents(["a"]))
    assert await scene.call(GetAgents()) == []


async def test_agents_are_read_in_pages(scene):
    await running(scene, "t")
    for name in "cb":
        await scene.agent(name)
    await scene.call(DeactivateAgent("c"))
    assert [view.spec.id for view in await scene.call(GetAgents("a", 1))] == ["b"]
    loads = await scene.call(GetAgentLoads())
    assert (loads.ids, loads.used) == (["a", "b", "c"], [25, 0, -1])
    with pytest.raises(Refusal, match="a page holds"):
        await scene.call(GetAgents(limit=0))


async def test_draining_kills_the_tasks_and_offers_nothing_until_reactivated(scene):
    agent, framework = await running(scene, "t")
    await scene.call(DrainAgent("a"))
    assert len(await agent.heard(KillTask)) == 1
    with pytest.raises(Refusal, match="still draining"):
        await scene.call(ReactivateAgent("a"))
    await agent.report(framework, "t", "killed")
    assert await framework.updates() == [("t", "killed", "agent_draining")]
    await scene.advance(5)
    assert [view.drain for view in await scene.call(GetAgents())] == ["drained"]
    assert await framework.offers() == []
    await scene.call(ReactivateAgent("a"))
    await scene.advance(1)
    assert len(await framework.offers()) == 1


async def test_a_drain_can_remove_the_agent_once_its_endings_are_acknowledged(scene):
    agent, framework = await running(scene, "t")
    await scene.call(DrainAgent("a", remove=True))
    await agent.report(framework, "t", "killed")
    assert await agent.heard(AgentRemoved) == []
    await framework.acknowledge_all()
    assert len(await agent.heard(AgentRemoved)) == 1


async def test_maintenance_from_schedule_to_return(scene):
    agent, framework = await running(scene, "t")
    window = Window(100, 50)
    await scene.call(SetMaintenance([Maintenance(["A"], window)]))
    await scene.advance(0)
    assert [offer.agent.unavailability for offer in await framework.offers()] == [window]
    [[inverse]] = [event.inverse_offers for event in await framework.heard(InverseOffers)]
    await framework.call(AnswerInverseOffers(framework.id, [inverse.id], accept=True))
    assert [each.answer for each in (await scene.call(GetMaintenance())).answers] == ["accept"]

    await scene.call(StartMaintenance(["a"]))
    assert await framework.updates() == [("t", "lost", "agent_removed")]
    assert len(await agent.heard(AgentRemoved)) == 1
    assert len(await (await scene.agent()).heard(AgentRemoved)) == 1
    with pytest.raises(Refusal, match="must stay on the schedule"):
        await scene.call(SetMaintenance([]))

    await scene.call(StopMaintenance(["a"]))
    await scene.agent()
    await scene.advance(0)
    assert [offer.agent.unavailability for offer in await framework.offers()] == [None]


async def test_only_allowed_hosts_are_offered(scene):
    await scene.call(SetAllowList(["b.example"]))
    await scene.agent("b", hostname="b.example")
    _, framework, offers = await scene.offered()
    assert [offer.agent.id for offer in offers] == ["b"]
    await scene.call(SetAllowList(None))
    await scene.advance(1)
    assert [offer.agent.id for offer in await framework.offers()] == ["a"]
