import pytest
import trio

from apportion.agents import identical_agents
from apportion.allocator.daemon import Settings, run_daemon
from apportion.proto import Refusal
from apportion.proto.messages.agents import RegisterAgents, Registration, ReportTasks, TaskReport
from apportion.proto.messages.clock import Advance, FollowClock, GetClock, Step, StepDone
from apportion.proto.messages.frameworks import Decline, Offers, Revive, Update
from support.scene import Party, Scene, paused, task


async def next_event(party, kind):
    while True:
        for event in await party.link.receive():
            if isinstance(event, kind):
                return event


async def test_ten_tenths_make_a_tick():
    async with paused() as scene:
        _, framework, [offer] = await scene.offered()
        await framework.call(Decline(framework.id, [offer.id], 0))
        for _ in range(9):
            await scene.advance(0.1)
        assert await framework.offers() == []
        await scene.advance(0.1)
        assert [offer.made_at for offer in await framework.offers()] == [1]


async def test_triggers_merge_and_an_idle_year_runs_no_cycles():
    async with paused() as scene:
        framework = await scene.framework()
        for name in "abc":
            await scene.agent(name)
            await framework.call(Revive(framework.id))
        await scene.advance(0)
        assert (await scene.summary()).counters["cycles"] == 1
        await scene.advance(365 * 86400)
        assert (await scene.summary()).counters["cycles"] <= 2
        assert (await scene.call(GetClock())).now == 365 * 86400


async def test_followers_are_stepped_at_their_deadlines_and_applied_in_order():
    async with paused(order="id") as scene:
        late = await scene.agent("b")
        early, framework, offers = await scene.offered()
        for offer in offers:
            await framework.launch([offer], task("on " + offer.agent.id))
        for agent in (early, late):
            await agent.call(FollowClock())

        async with trio.open_nursery() as nursery:
            nursery.start_soon(scene.advance, 10)
            for agent in (late, early):
                step = await next_event(agent, Step)
                await agent.link.send(StepDone(step.number, 2.5))
            for agent in (late, early):
                step = await next_event(agent, Step)
                assert step.now == 2.5
                report = TaskReport(agent.id, framework.id, "on " + agent.id, "finished")
                await agent.link.send(ReportTasks([report]))
                await agent.link.send(StepDone(step.number))
        assert [(each.task_id, each.time) for each in await framework.heard(Update)] == [
            ("on a", 2.5),
            ("on b", 2.5),
        ]


async def test_a_silent_simulator_fails_settle_once():
    async with paused(settle_timeout=0.05) as scene:
        await scene.party().call(FollowClock())
        with pytest.raises(Refusal, match="did not answer a step"):
            await scene.advance(1)
        assert (await scene.call(Advance(1))).now == 1


async def test_the_real_clock_cycles_by_itself_and_cannot_be_moved():
    async with run_daemon(Settings(allocation_interval=0.01)) as daemon:
        scene = Scene(daemon)
        framework = await scene.framework()
        await scene.agent()
        [first] = (await next_event(framework, Offers)).offers
        await framework.link.send(Decline(framework.id, [first.id], 0.03))
        [second] = (await next_event(framework, Offers)).offers
        assert second.made_at >= first.made_at + 0.029
        with pytest.raises(Refusal, match="--manual-clock"):
            await scene.advance(1)


async def test_a_subscriber_that_falls_behind_is_disconnected():
    async with paused(max_outbox=10, offer_timeout=0.5) as scene:
        _, sleeper, _ = await scene.offered()
        for _ in range(10):
            await scene.advance(1)
        assert sleeper.link.closed.is_set()
        assert (await scene.summary()).gauges["frameworks"] == 0


async def test_a_silent_follower_that_may_only_be_a_framework_is_dropped_instead(tmp_path):
    path = tmp_path / "credentials.toml"
    path.write_text('[principals.eve]\nsecret = "secret-of-eve"\nmay = ["framework"]\n')
    path.chmod(0o600)
    async with paused(settle_timeout=0.05, credentials=path) as scene:
        eve = Party(scene.daemon.entrance.open("eve", "eve", "secret-of-eve"))
        await eve.call(FollowClock())
        assert (await scene.call(Advance(1))).now == 1
        assert "did not answer a step" in eve.link.close_reason


async def test_a_bystander_is_served_during_a_long_command_and_the_clock_waits_for_it():
    async with paused() as scene:
        fleet, count = scene.party(), 20_000
        await fleet.link.send(
            RegisterAgents([Registration(spec) for spec in identical_agents(count, "cpus:1")])
        )
        assert (await scene.summary()).gauges["agents"] < count
        await scene.advance(0)
        assert (await scene.summary()).gauges["agents"] == count


async def test_a_bystander_disconnects_without_waiting_for_a_followers_step():
    async with paused() as scene:
        framework, fleet, count = await scene.framework(), scene.party(), 20_000
        await fleet.call(FollowClock())
        agents = [Registration(spec) for spec in identical_agents(count, "cpus:1")]
        await scene.party().link.send(Advance(0))
        step = await next_event(fleet, Step)
        await fleet.link.send(RegisterAgents(agents))
        await fleet.link.send(StepDone(step.number))
        while not (await scene.summary()).gauges["agents"]:
            pass
        framework.link.close("gone")
        while (gauges := (await scene.summary()).gauges)["frameworks"]:
            pass
        assert gauges["agents"] < count
