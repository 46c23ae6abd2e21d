from contextlib import AsyncExitStack, suppress
from functools import partial

import pytest
import trio

from apportion.agents import (
    BatchFramework,
    HoardingFramework,
    ServiceFramework,
    SimulatedAgents,
    connect,
    identical_agents,
    simulate,
)
from apportion.allocator.daemon import Settings, run_daemon
from apportion.allocator.testing import paused_cluster
from apportion.proto import Refusal
from apportion.proto.addresses import split_address


class Relay:
    """Stands between simulators and the daemon, so that a test can cut the line."""

    def __init__(self, target):
        self.target = target
        self.up = True
        self._lines = set()

    async def start(self, nursery):
        (listener,) = await nursery.start(partial(trio.serve_tcp, self._serve, 0, host="127.0.0.1"))
        self.address = f"127.0.0.1:{listener.socket.getsockname()[1]}"
        return self

    def cut(self):
        for line in self._lines:
            line.cancel()

    async def _serve(self, near):
        async def pump(source, sink):
            with suppress(trio.BrokenResourceError):
                async for data in source:
                    await sink.send_all(data)
            both.cancel_scope.cancel()

        if self.up:
            far = await trio.open_tcp_stream(*split_address(self.target))
            async with far, trio.open_nursery() as both:
                self._lines.add(both.cancel_scope)
                both.start_soon(pump, near, far)
                both.start_soon(pump, far, near)


async def until(client, condition):
    while not condition(await client.summary()):
        pass


async def test_a_batch_runs_in_waves_and_leaves(cluster):
    await cluster.add_agents(2, "cpus:2;mem:1024;gpus:1")
    batch = await cluster.simulate(BatchFramework(tasks=10, seconds=2.5))
    await cluster.advance(8)
    assert (batch.finished, len(batch.underway)) == (8, 2)
    await cluster.advance(0.5)
    assert (batch.finished, batch.done, batch.failure) == (10, True, "")
    assert await cluster.client.frameworks() == []


@pytest.mark.parametrize(("rate", "finished"), [(0.5, 20), (1, 0)])
async def test_a_batch_launches_failed_tasks_again_but_not_for_ever(rate, finished):
    async with paused_cluster(failure_rate=rate) as cluster:
        await cluster.add_agents(5)
        batch = await cluster.simulate(BatchFramework(tasks=20))
        await cluster.advance(1000)
    assert (batch.done, batch.finished, "gave up" in batch.failure) == (True, finished, not finished)
    assert batch.failed > 0


async def test_reserved_resources_are_used_too(cluster):
    await cluster.add_agents(1, "cpus(eng):1.5;cpus:1.5;mem:1024")
    service = await cluster.simulate(ServiceFramework(roles="eng", tasks=5))
    await cluster.settle()
    assert list(service.underway.values()) == [True] * 3


async def test_a_service_replaces_lost_tasks_and_scales(cluster):
    await cluster.add_agents(4)
    service = await cluster.simulate(ServiceFramework(tasks=3, per_offer=1))
    await cluster.advance(2)
    hosts = {task.agent_id for task in await cluster.client.tasks()}
    assert len(hosts) == 3
    await cluster.client.remove_agent(min(hosts))
    await cluster.advance(2)
    assert (len(await cluster.client.tasks()), service.failed) == (3, 1)
    for tasks in (1, 6):
        await service.scale(tasks)
        await cluster.advance(2)
        assert len(await cluster.client.tasks()) == tasks


async def test_a_successor_takes_over_the_tasks(cluster):
    await cluster.add_agents(2)
    old = await cluster.simulate(ServiceFramework(tasks=3))
    await cluster.settle()
    new = await cluster.simulate(ServiceFramework(tasks=4, framework_id=old.id))
    await cluster.advance(2)
    assert sorted(task.spec.task_id for task in await cluster.client.tasks()) == sorted(new.underway)
    assert (len(new.underway), old.done, new.failure) == (4, True, "")
    assert old.underway.keys() < new.underway.keys()


@pytest.mark.parametrize(("hold", "timeout", "started"), [(None, None, 0), (3, None, 1), (None, 3, 1)])
async def test_a_hoarder_starves_others_until_it_lets_go(hold, timeout, started):
    async with paused_cluster(offer_timeout=timeout) as cluster:
        await cluster.add_agents()
        await cluster.simulate(HoardingFramework(hold_seconds=hold))
        await cluster.settle()
        service = await cluster.simulate(ServiceFramework(tasks=1))
        await cluster.advance(2)
        assert not service.underway
        await cluster.advance(2)
        assert len(service.underway) == started


@pytest.mark.parametrize(
    "options", [{"resources": "ports:[1-2]"}, {"resources": ""}, {"tasks": -1}, {"seconds": -1}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(Refusal):
        BatchFramework(**options)


async def test_the_same_script_and_seed_give_the_same_history_over_sockets():
    async def history(seed):
        specs = identical_agents(12, "cpus:4;mem:4096")
        simulators = [
            *(SimulatedAgents(specs[n::3], failure_rate=0.2, start_delay=0.5, seed=7) for n in range(3)),
            BatchFramework("a", "eng/a", tasks=80, seconds=1.5),
            BatchFramework("b", "eng/b", tasks=60, seconds=0.7, resources="cpus:2;mem:64"),
            ServiceFramework("c", "ops", tasks=7),
            HoardingFramework(hold_seconds=1.2),
        ]
        async with AsyncExitStack() as stack:
            settings = Settings(wire_port=0, manual_clock=True, seed=seed)
            daemon = await stack.enter_async_context(run_daemon(settings))
            for simulator in simulators:
                await stack.enter_async_context(simulate(daemon.wire, simulator))
            operator = await stack.enter_async_context(connect(daemon.wire))
            offers = []
            for _ in range(15):
                await operator.advance(1)
                offers.append([view.offers for view in await operator.agents()])
            return offers, await operator.tasks(ended=True), await operator.summary()

    first = await history(1)
    assert len(first[1]) > 100
    assert first == await history(1) == await history(1) != await history(2)


@pytest.mark.cluster(wire_port=0)
async def test_agents_come_back_with_their_tasks_and_catch_up(cluster, nursery):
    relay = await Relay(cluster.daemon.wire).start(nursery)
    async with simulate(relay.address, SimulatedAgents(identical_agents(2, "cpus:1"))):
        framework = await cluster.add_framework(acknowledge=False)
        await cluster.settle()
        await framework.launch(framework.offers[0], "cpus:1", "sleep 1", task_id="short")
        await framework.launch(framework.offers[0], "cpus:1", "sleep 5", task_id="long")
        await cluster.advance(2)
        relay.up = False
        relay.cut()
        await until(cluster.client, lambda summary: not summary.gauges["agents_connected"])
        await cluster.advance(5)
        relay.up = True
        framework.acknowledges = True
        while set(framework.tasks.values()) != {"finished"}:
            await cluster.advance(0 if (await cluster.client.summary()).tasks["finished"] < 2 else 10)
        assert {event.state for event in framework.events if hasattr(event, "state")} == {
            "running",
            "finished",
        }
    assert await cluster.client.agents() == []


async def test_a_batch_finishes_on_the_real_clock_though_lines_are_cut(nursery):
    async with run_daemon(Settings(wire_port=0, allocation_interval=0.01)) as daemon:
        relay = await Relay(daemon.wire).start(nursery)
        batch = BatchFramework(tasks=200, seconds=0.02)
        async with (
            connect(daemon.wire) as operator,
            simulate(relay.address, SimulatedAgents(identical_agents(5, "cpus:4;mem:4096"))),
            simulate(relay.address, batch) as simulation,
        ):
            for mark in (20, 80):
                await until(operator, lambda summary, mark=mark: summary.tasks.get("finished", 0) >= mark)
                relay.cut()
            await simulation.wait()
            ended = await operator.tasks(ended=True)
            assert (
                batch.finished
                == len({task.spec.task_id for task in ended if task.state == "finished"})
                == 200
            )


async def test_simulators_move_to_a_daemon_that_knows_nothing_of_them(nursery):
    settings = Settings(wire_port=0, allocation_interval=0.01)
    async with run_daemon(settings) as first, run_daemon(settings) as second:
        relay = await Relay(first.wire).start(nursery)
        service = ServiceFramework(tasks=6)
        async with (
            connect(first.wire) as old,
            connect(second.wire) as new,
            simulate(relay.address, SimulatedAgents(identical_agents(2, "cpus:4;mem:4096")), service),
        ):
            await until(old, lambda summary: summary.tasks.get("running") == 6)
            relay.target = second.wire
            relay.cut()
            await until(new, lambda summary: summary.gauges["frameworks_connected"])
            assert {task.spec.task_id for task in await new.tasks()} == {f"service-{n}" for n in range(6)}
