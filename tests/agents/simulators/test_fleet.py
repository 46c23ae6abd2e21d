import pytest

from apportion.agents import SimulatedAgents, identical_agents, list_pods, submit_pods
from apportion.allocator.testing import paused_cluster
from apportion.proto import Refusal, Resources
from apportion.proto.messages.agents import AgentSpec, AgentTask, Registration
from apportion.proto.messages.frameworks import Update
from apportion.proto.messages.operations import Launch
from apportion.proto.messages.pods import Pod
from apportion.proto.messages.tasks import TaskSpec

CPU = Resources.parse("cpus:1")


async def run(cluster, commands, seconds):
    """Launches tasks by id and command, and returns when each reached each state."""
    await cluster.add_agents(1, "cpus:1000")
    framework = await cluster.add_framework()
    await cluster.settle()
    await framework.suppress()
    tasks = [TaskSpec(task_id, CPU, command) for task_id, command in commands]
    await framework.accept(framework.offers, [Launch(tasks)])
    await cluster.advance(seconds)
    return {(event.task_id, event.state): event.time for event in framework.events if type(event) is Update}


async def test_sleep_ends_a_task_and_nothing_else_does(cluster):
    lengths = {
        "sleep 0": 0,
        "sleep 0.1": 0.1,
        " /bin/sleep  2m ": 120,
        "sh -c 'sleep 3'": 3,
        '/bin/bash -c "sleep .5"': 0.5,
        "/bin/sh -c sleep 4": 4,
        "sleep 1e-3": 0.001,
        "sleep infinity": None,
        "sleep 1e999": None,
        "sleep -1": None,
        "sleep 1; reboot": None,
        "nginx": None,
    }
    times = await run(cluster, [(f"t{n}", command) for n, command in enumerate(lengths)], 365 * 86_400)
    assert [times.get((f"t{n}", "finished")) for n in range(len(lengths))] == list(lengths.values())


async def test_failures_and_delays_depend_on_the_seed_and_not_on_the_order():
    async def fates(seed, order):
        async with paused_cluster(failure_rate=0.25, start_delay=2, seed=seed) as cluster:
            return await run(cluster, [(f"t{n}", "sleep 5") for n in order], 10)

    times = await fates(1, range(200))
    assert times == await fates(1, reversed(range(200))) != await fates(2, range(200))
    assert 30 < sum(state == "failed" for _, state in times) < 70
    starts = [time for (_, state), time in times.items() if state == "running"]
    assert len(set(starts)) == 200
    assert max(starts) < 2


@pytest.mark.cluster(start_delay=5)
@pytest.mark.parametrize("after", [0, 6])
async def test_a_killed_task_ends_once(cluster, after):
    await cluster.add_agents()
    framework = await cluster.add_framework()
    await cluster.settle()
    task = await framework.launch(framework.offers[0], "cpus:1", "sleep 10")
    await cluster.advance(after)
    await framework.kill(task)
    await framework.kill(task)
    await cluster.advance(60)
    assert [event.state for event in framework.events] == ["running"] * bool(after) + ["killed"]


async def test_tasks_that_an_agent_brings_run_on(cluster):
    framework = await cluster.add_framework()
    await cluster.advance(0.3)
    brought = AgentTask(framework.id, "*", TaskSpec("old", CPU, "sleep 0.6"))
    await cluster.register([Registration(AgentSpec("a", CPU), (brought,))])
    await cluster.advance(1)
    assert [(event.state, event.time) for event in framework.events] == [("finished", 0.9)]


async def test_pods_run_as_tasks_do(cluster):
    await cluster.add_agents()
    await submit_pods(cluster.client, [Pod("job", CPU, command="sleep 2"), Pod("server", CPU)])
    await cluster.advance(3)
    assert [pod.id for pod in await list_pods(cluster.client, state="running")] == ["default/server"]


async def test_agents_change_leave_and_are_removed(cluster):
    first, second, third = await cluster.add_agents(3)
    await cluster.agents.update(AgentSpec(first, CPU))
    await cluster.agents.unregister([second])
    await cluster.client.remove_agent(third)
    await cluster.settle()
    assert [(view.spec.id, view.total) for view in await cluster.client.agents()] == [(first, CPU)]
    assert list(cluster.agents.agents) == [first]


async def test_taken_ids_are_refused_or_renamed(cluster):
    await cluster.add_agents()
    with pytest.raises(Refusal, match="duplicate agent id"):
        await cluster.register(identical_agents(2, CPU))
    assert list(cluster.agents.agents) == ["agent-00000"]
    for suffix in ("-2", "-3"):
        fleet = await cluster.simulate(SimulatedAgents(identical_agents(1, CPU), rename=True))
        assert list(fleet.agents) == ["agent-00000" + suffix]


@pytest.mark.parametrize(
    "options", [{"failure_rate": 2}, {"failure_rate": float("nan")}, {"start_delay": -1}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(Refusal, match="must be from 0"):
        SimulatedAgents(**options)
