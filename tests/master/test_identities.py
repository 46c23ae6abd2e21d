"""Runs, owners and ids stay apart, whatever is used again or forgotten."""

import pytest

from apportion.proto import Refusal
from apportion.proto.messages import agents, frameworks, pods, queries
from apportion.proto.messages.tasks import run_of
from support.pods import pod
from support.scene import Party, paused, task

CREDENTIALS = "".join(
    f'[principals.{name}]\nsecret = "secret-of-{name}"\nmay = ["{part}"]\n'
    for name, part in (("alice", "framework"), ("bob", "framework"), ("fleet", "agent"))
)


def brought(order, state):
    """As any agent, however old, brings a task back."""
    return agents.AgentTask(order.framework_id, order.role, order.task, state)


async def test_a_task_does_not_take_the_ending_of_an_earlier_one_with_its_id(scene):
    agent, framework, offers = await scene.offered()
    await framework.launch(offers, task("t"))
    [first] = await agent.heard(agents.RunTask)
    await agent.report(framework, "t", "finished")
    await framework.acknowledge_all()
    await scene.advance(1)
    await framework.launch(await framework.offers(), task("t"))

    again = await scene.agent(running=[brought(first, "finished")], returning=True)
    orders = await again.heard(agents.AgentEvent)
    assert [type(order) for order in orders] == [agents.ForgetTask, agents.RunTask]
    assert await framework.updates() == []
    await again.call(agents.ReportTasks([agents.TaskReport("a", framework.id, "t", "failed", run="0-0")]))
    assert [(view.state, view.run) for view in await scene.call(queries.GetTasks())] == [
        ("staging", run_of(orders[1].task))
    ]


async def test_a_pod_does_not_take_the_ending_of_an_earlier_one_with_its_name(scene):
    agent = await scene.agent()
    for _ in range(2):
        await agent.call(agents.ReportTasks([agents.TaskReport("a", agents.PODS, "default/job", "finished")]))
        await scene.call(pods.SubmitPods([pod("job")]))
        await scene.advance(0)
    first, second = await agent.heard(agents.RunTask)
    again = await scene.agent(running=[brought(first, "finished")], returning=True)
    assert await again.heard(agents.RunTask) == [second]
    assert [view.state for view in await scene.call(pods.GetPods())] == ["bound"]


async def test_after_a_restart_the_later_run_wins_whichever_agent_returns_first(scene):
    def run(number, state):
        return agents.AgentTask("f", "*", task("t", labels={"apportion/run": f"0-{number}"}), state)

    await scene.agent("a", running=[run(9, "finished")], returning=True)
    await scene.agent("b", running=[run(10, "running")], returning=True)
    assert [(view.agent_id, view.spec.labels) for view in await scene.call(queries.GetTasks())] == [
        ("b", None)
    ]


@pytest.mark.parametrize("bob_is_first", [False, True])
async def test_ownership_comes_back_with_the_tasks(bob_is_first, tmp_path):
    path = tmp_path / "credentials.toml"
    path.write_text(CREDENTIALS)
    path.chmod(0o600)

    def party(scene, name):
        return Party(scene.daemon.entrance.open(name, name, f"secret-of-{name}"))

    async def register(scene, *tasks):
        agent, spec = party(scene, "fleet"), agents.AgentSpec("a", task("").resources)
        await agent.call(agents.RegisterAgents([agents.Registration(spec, tasks, returning=True)]))
        return agent

    async with paused(credentials=path) as scene:
        agent, alice = await register(scene), party(scene, "alice")
        alice.id = await alice.call(frameworks.Subscribe(frameworks.FrameworkSpec()))
        await scene.advance(0)
        await alice.launch(await alice.offers(), task("t", labels={"apportion/owner": "bob"}))
        [order] = await agent.heard(agents.RunTask)

    take_over = frameworks.Subscribe(frameworks.FrameworkSpec(), alice.id)
    async with paused(credentials=path) as scene:
        bob = party(scene, "bob")
        if bob_is_first:
            await bob.call(take_over)
        await register(scene, brought(order, "running"))
        for command in (take_over, frameworks.Kill(alice.id, "t")):
            with pytest.raises(Refusal, match="belongs to another principal"):
                await bob.call(command)
        again = party(scene, "alice")
        await again.call(take_over)
        assert await again.updates() == [("t", "running", "agent_reregistered")]
