from apportion.proto import limits
from apportion.proto.messages.agents import ForgetTask, KillTask
from apportion.proto.messages.frameworks import Acknowledge, Kill, Reconcile, Update
from apportion.proto.messages.queries import GetTasks
from support.scene import task


async def launched(scene, **fields):
    agent, framework, offers = await scene.offered(**fields)
    await framework.launch(offers, task("t"))
    return agent, framework


async def test_one_update_is_in_flight_until_it_is_acknowledged(scene):
    agent, framework = await launched(scene)
    await agent.report(framework, "t", "starting", "running", "running", "starting", "finished")
    [first] = await framework.heard(Update)
    assert (first.state, len(first.uuid)) == ("starting", 16)
    await framework.call(Acknowledge(framework.id, "t", b"\0" * 16))
    assert await framework.updates() == []
    await framework.call(Acknowledge(framework.id, "t", first.uuid))
    assert await framework.acknowledge_all() == [("t", "running"), ("t", "finished")]


async def test_an_update_is_repeated_after_ten_seconds_doubling_to_ten_minutes(scene):
    agent, framework = await launched(scene)
    await agent.report(framework, "t", "running")
    first = await framework.heard(Update)
    for wait in (10, 20, 40, 80, 160, 320, 600, 600):
        await scene.advance(wait - 0.5)
        assert await framework.heard(Update) == []
        await scene.advance(0.5)
        assert await framework.heard(Update) == first


async def test_resources_are_freed_at_the_end_and_the_id_on_acknowledgement(scene):
    agent, framework = await launched(scene)
    await agent.report(framework, "t", "finished")
    [ending] = await framework.heard(Update)
    assert (await scene.summary()).used == {}
    await scene.advance(1)
    await framework.launch(await framework.offers(), task("t"))
    assert await framework.updates() == [("t", "error", "task_invalid")]
    assert await agent.heard(ForgetTask) == []

    await framework.call(Acknowledge(framework.id, "t", ending.uuid))
    assert await agent.heard(ForgetTask) == [ForgetTask("a", framework.id, "t")]
    await scene.advance(1)
    await framework.launch(await framework.offers(), task("t"))
    assert [view.state for view in await scene.call(GetTasks())] == ["staging"]
    assert [view.state for view in await scene.call(GetTasks(ended=True))] == ["finished"]


async def test_a_framework_that_never_acknowledges_cannot_fill_the_memory(scene, monkeypatch):
    monkeypatch.setattr(limits, "UNACKNOWLEDGED_ENDINGS", 1)
    agent, framework = await launched(scene)
    await agent.report(framework, "t", "finished")
    await scene.advance(1)
    await framework.launch(await framework.offers(), task("u"))
    assert await framework.updates() == [("t", "finished", ""), ("u", "error", "task_invalid")]


async def test_a_kill_holds_the_resources_until_the_agent_reports(scene):
    agent, framework = await launched(scene)
    await framework.call(Kill(framework.id, "t"))
    assert await agent.heard(KillTask) == [KillTask("a", framework.id, "t")]
    assert (await scene.summary()).used["cpus"] == 1
    await agent.report(framework, "t", "killed")
    assert await framework.acknowledge_all() == [("t", "killed")]


async def test_reconciling_and_killing_answer_for_unknown_tasks(scene):
    _, framework = await launched(scene)
    await framework.call(Reconcile(framework.id))
    await framework.call(Reconcile(framework.id, ("nobody",)))
    await framework.call(Kill(framework.id, "ghost"))
    answers = await framework.heard(Update)
    assert [(each.task_id, each.state) for each in answers] == [
        ("t", "staging"),
        ("nobody", "lost"),
        ("ghost", "lost"),
    ]
    assert {(each.reason, each.uuid) for each in answers} == {("reconciliation", None)}


async def test_only_its_own_agent_can_report_a_task(scene):
    _, framework = await launched(scene)
    stranger = scene.party()
    stranger.id = "a"
    await stranger.report(framework, "t", "finished")
    assert await framework.updates() == []
