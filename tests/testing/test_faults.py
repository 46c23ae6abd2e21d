"""Each failure that a test can script, as a framework sees it."""

import pytest

from apportion.agents import ServiceFramework, SimulatedAgents, connect, identical_agents, simulate
from apportion.allocator.daemon import Settings, run_daemon
from apportion.allocator.testing import paused_cluster
from apportion.proto import Refusal
from apportion.proto.messages import faults, queries
from apportion.proto.messages.frameworks import AgentLost, Update
from support.pods import pod, states, submit

AWARE = {"capabilities": ("PARTITION_AWARE",)}


async def running(cluster, command="serve", **options):
    """An agent, and a framework whose task `t` runs there."""
    (agent,) = await cluster.add_agents()
    framework = await cluster.add_framework("mine", **options)
    await cluster.settle()
    await framework.launch(framework.offers[0], "cpus:1;mem:64", command, task_id="t")
    await cluster.settle()
    return agent, framework


def updates(framework):
    return [event for event in framework.take_events() if isinstance(event, Update)]


def heard(framework):
    return [update.state for update in updates(framework)]


async def test_a_task_fails_with_its_message_and_reason_and_frees_its_resources(cluster):
    _, framework = await running(cluster)
    await cluster.fail_task("t", "too big", "REASON_CONTAINER_LIMITATION_MEMORY", exit_code=137)
    await cluster.settle()
    ending = updates(framework)[-1]
    expected = "failed", "too big", "container_limitation_memory", 137
    assert (ending.state, ending.message, ending.reason, ending.exit_code) == expected
    assert (await cluster.client.summary()).used == {}
    with pytest.raises(Refusal, match="there is no task 't'"):
        await cluster.finish_task("t")


async def test_a_pod_is_ended_by_its_name(cluster):
    await cluster.add_agents()
    await submit(cluster, pod("good"), pod("bad"))
    await cluster.finish_task("good")
    await cluster.fail_task("default/bad")
    await cluster.settle()
    assert await states(cluster.client) == {"good": "finished", "bad": "failed"}


async def test_an_id_that_two_frameworks_use_needs_the_framework(cluster):
    _, first = await running(cluster)
    await first.suppress()
    _, second = await running(cluster)
    with pytest.raises(Refusal, match="2 tasks have the id"):
        await cluster.finish_task("t")
    await cluster.finish_task("t", framework=second)
    assert (first.tasks["t"], second.tasks["t"]) == ("running", "finished")


@pytest.mark.parametrize(
    ("command", "seconds", "state", "code"),
    [
        ("exit 0", 0, "finished", 0),
        ("exit 1", 0, "failed", 1),
        ("sh -c 'sleep 5; exit 3'", 5, "failed", 3),
        ("sleep 2 && sleep 1m && exit", 62, "finished", 0),
        ("make; exit 1", 0, "running", None),
    ],
)
async def test_a_simulated_command_ends_as_it_says(cluster, command, seconds, state, code):
    _, framework = await running(cluster, command)
    await cluster.advance(100)
    last = updates(framework)[-1]
    assert (last.time, last.state, last.exit_code) == (seconds, state, code)


@pytest.mark.parametrize(("options", "meanwhile"), [(AWARE, "unreachable"), ({}, "lost")])
async def test_a_partition_passes_the_timeout_and_heals(cluster, options, meanwhile):
    agent, framework = await running(cluster, **options)
    bystander = await cluster.add_framework(suppressed_roles=("*",))
    await cluster.partition(agent)
    await cluster.advance(74)
    assert (heard(framework), framework.offers) == (["running"], [])
    await cluster.advance(1)
    await framework.reconcile("t")
    assert heard(framework) == [meanwhile, meanwhile]
    assert bystander.take_events() == [AgentLost(bystander.id, agent)]
    summary, aware = await cluster.client.summary(), bool(options)
    assert (summary.gauges["agents_unreachable"], summary.tasks.get("unreachable", 0)) == (1, aware)
    assert len(await cluster.client.call(queries.GetTasks(unreachable=True))) == aware

    await cluster.heal(agent)
    await cluster.settle()
    summary = await cluster.client.summary()
    assert (heard(framework), summary.used["cpus"]) == (["running"], 1)
    assert (summary.gauges["agents_unreachable"], summary.tasks.get("unreachable", 0)) == (0, 0)


@pytest.mark.parametrize("seconds", [20, 200])
async def test_what_ends_during_a_partition_is_heard_after_it(cluster, seconds):
    agent, framework = await running(cluster, **AWARE)
    await cluster.partition(agent)
    await cluster.advance(seconds)
    await cluster.fail_task("t", "unseen")
    await cluster.settle()
    assert "failed" not in heard(framework)
    await cluster.heal(agent)
    await cluster.settle()
    assert [(each.state, each.message) for each in updates(framework)] == [("failed", "unseen")]


@pytest.mark.parametrize("unreachable", [False, True])
async def test_an_agent_that_is_lost_never_returns(cluster, unreachable):
    agent, framework = await running(cluster, **AWARE)
    spec = cluster.agents.agents[agent]
    if unreachable:
        await cluster.partition(agent)
        await cluster.advance(75)
    await cluster.lose_agent(agent)
    await cluster.restart()
    assert framework.tasks["t"] == "gone_by_operator"
    await cluster.register([spec])
    await cluster.settle()
    assert (await cluster.client.agents(), cluster.agents.agents) == ([], {})


async def test_held_updates_come_in_order_and_reconciling_does_not_jump_ahead(cluster):
    await cluster.hold_updates("t")
    _, framework = await running(cluster, "sleep 5")
    await cluster.advance(60)
    await framework.reconcile()
    assert heard(framework) == ["staging"]
    await cluster.release_updates("t")
    await cluster.settle()
    assert heard(framework) == ["running", "finished"]


async def test_an_update_is_repeated_even_after_the_task_is_forgotten(cluster):
    _, framework = await running(cluster, "sleep 5")
    await cluster.repeat_update("t")
    await cluster.advance(5)
    await cluster.repeat_update("t")
    first, again, last, last_again = updates(framework)
    assert (first, last, last.state) == (again, last_again, "finished")


async def test_a_dropped_framework_fails_over_or_times_out(cluster):
    _, framework = await running(cluster, failover_timeout=10)
    await cluster.drop_framework(framework)
    await cluster.advance(9)
    assert framework.ended
    again = await cluster.add_framework(framework_id=framework.id, failover_timeout=10)
    await again.reconcile()
    assert again.tasks == {"t": "running"}
    await cluster.drop_framework(again.id)
    await cluster.advance(10)
    assert await cluster.client.tasks() == []


async def test_a_framework_with_its_own_connection_loses_it(cluster):
    async with cluster.connect() as client:
        await cluster.drop_framework(await client.subscribe())
        await client.closed.wait()
        assert "dropped" in client.why_closed


@pytest.mark.parametrize("stored", [False, True])
async def test_a_restart_keeps_the_clock_and_the_stored_state(stored, tmp_path):
    async with paused_cluster(state=tmp_path / "state.db" if stored else "memory") as cluster:
        await cluster.client.set_quota("eng", limits="cpus:2")
        await cluster.advance(100)
        _, framework = await running(cluster, "sleep 5")
        service = await cluster.simulate(ServiceFramework(tasks=1))
        await cluster.advance(1)
        await cluster.restart()
        assert framework.ended == "the master restarted"
        again = await cluster.add_framework(framework_id=framework.id)
        assert await cluster.advance(4) == 105
        assert (again.tasks, service.underway, service.failed) == ({"t": "finished"}, {"service-0": True}, 0)
        assert [quota.role for quota in await cluster.client.quotas()] == ["eng"]


async def test_a_partition_and_its_unreachable_tasks_outlast_a_restart(cluster):
    agent, framework = await running(cluster, **AWARE)
    await cluster.partition(agent)
    await cluster.advance(75)
    await cluster.restart()
    again = await cluster.add_framework(framework_id=framework.id, **AWARE)
    await again.reconcile()
    assert [(each.state, each.unreachable_at) for each in updates(again)] == [("unreachable", 75)]
    await cluster.heal(agent)
    await cluster.settle()
    assert again.tasks == {"t": "running"}


async def test_what_is_asked_before_the_agents_are_back_is_answered_when_they_are(cluster):
    agent, framework = await running(cluster)
    await cluster.partition(agent)
    await cluster.restart()
    again = await cluster.add_framework(framework_id=framework.id)
    await again.reconcile("t", "never-launched")
    await again.kill("nor-this")
    await cluster.settle()
    assert again.tasks == {}
    await cluster.heal(agent)
    await cluster.settle()
    assert again.tasks == {"t": "running", "never-launched": "lost", "nor-this": "lost"}


async def test_the_manual_clock_goes_on_in_a_new_process(tmp_path):
    for expected in (100, 200):
        async with paused_cluster(state=tmp_path / "state.db") as cluster:
            assert await cluster.advance(100) == expected


async def test_on_the_real_clock_only_simulated_agents_are_scripted():
    agents = SimulatedAgents(identical_agents(1, "cpus:4;mem:4096"))
    async with (
        run_daemon(Settings(wire_port=0)) as daemon,
        simulate(daemon.wire, agents),
        connect(daemon.wire) as client,
    ):
        framework = await client.subscribe()
        task = await framework.launch(await framework.wait_for_offers(), "cpus:1")
        for fault in (faults.RestartMaster(), faults.DropFramework(framework.id), faults.HoldUpdates(task)):
            with pytest.raises(Refusal, match="--manual-clock"):
                await client.call(fault)
        await client.call(faults.FailTask(task))
        assert await framework.wait_for_task(task) == "failed"


@pytest.mark.parametrize(
    ("slip", "complaint"),
    [
        (lambda cluster: cluster.partition("nobody"), "there is no agent 'nobody'"),
        (lambda cluster: cluster.heal("agent-00000"), "is not partitioned"),
        (lambda cluster: cluster.release_updates("t"), "are not held"),
        (lambda cluster: cluster.repeat_update("other"), "no update"),
        (lambda cluster: cluster.fail_task("t", exit_code=0), "from 1 to 255"),
        (lambda cluster: cluster.drop_framework("nobody"), "there is no framework"),
        (lambda cluster: cluster.wait_for_framework("nobody", 0.01), "no framework 'nobody' subscribed"),
    ],
)
async def test_a_slip_is_refused_with_its_cause(cluster, slip, complaint):
    await running(cluster)
    with pytest.raises(Refusal, match=complaint):
        await slip(cluster)
