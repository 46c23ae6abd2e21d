"""`APPORTION_KILLS=20` kills the daemon that many times, in place of the few that are quick."""

import os
import random
import resource
import sqlite3
from contextlib import closing
from functools import partial
from itertools import count

import pytest
import trio

from apportion.agents import SimulatedAgents, connect, identical_agents
from apportion.allocator.daemon import Settings, run_daemon
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import AgentSpec, RegisterAgents, Registration, RunTask
from apportion.proto.messages.frameworks import FrameworkSpec, Subscribe
from apportion.proto.messages.operations import Reserve
from apportion.proto.messages.pods import GetPods, Pod, SubmitPods
from apportion.proto.resources import Kind, Reservation, Resources
from support.processes import daemon, run
from support.simulation.live import keep_connected, play
from support.simulation.players import Agent, Framework
from support.simulation.pods import Submitter

KILLS = int(os.environ.get("APPORTION_KILLS", "4"))


class Ledger:
    """Makes one change of each stored kind after another, and remembers those that were acknowledged."""

    def __init__(self):
        self.weights, self.quotas, self.frameworks, self.reservations, self.pods = {}, {}, set(), {}, set()
        self.progress = trio.Event()
        self._numbers = count(1)

    async def write(self, client):
        for number in self._numbers:
            name = f"kept-{number}"
            await client.set_weights({name: number + 1})
            self.weights[name] = number + 1
            await client.set_quota(name, limits={"cpus": number})
            self.quotas[name] = {"cpus": number}
            spec = FrameworkSpec(name, (name,), (name,), failover_timeout=3600)
            self.frameworks.add(await client.call(Subscribe(spec)))
            await client.call(RegisterAgents([Registration(AgentSpec(name, Resources.parse("kept:1")))]))
            reserved = Resources.of([(Kind("kept", reservations=(Reservation(name, True),)), 1000)])
            await client.operate(name, Reserve(reserved))
            self.reservations[name] = reserved
            await client.call(SubmitPods([Pod(name, Resources.parse("absent:1"))], name))
            self.pods.add(f"default/{name}")
            self.progress.set()

    async def audit(self, client):
        assert self.weights.items() <= (await client.weights()).items()
        quotas = {quota.role: quota.limits for quota in await client.quotas()}
        assert self.quotas.items() <= quotas.items()
        assert self.frameworks <= {framework.id for framework in await client.frameworks()}
        assert (
            self.reservations.items() <= {each.spec.id: each.total for each in await client.agents()}.items()
        )
        assert len(await client.call(GetPods(ids=tuple(self.pods), limit=5000))) == len(self.pods)


class CountingAgent(Agent):
    """Like any agent of the simulation, it fails the test if told to run more than it has room for."""

    launches = 0

    def hear(self, event):
        self.launches += isinstance(event, RunTask)
        super().hear(event)


@pytest.mark.timeout(60 + 15 * KILLS)
@pytest.mark.slow
async def test_kill_9_under_load_loses_nothing_and_gives_nothing_twice(tmp_path):
    chance, ledger, masters = random.Random(KILLS), Ledger(), []
    agents = [CountingAgent(f"agent-{number}", chance) for number in range(8)]
    players = [*agents, *(Framework(f"player-{n}", chance) for n in range(4)), Submitter("pods", chance)]
    # Without holding back, the agents that return first are offered while others are still away.
    options = ("--allocation-interval", 0.02, "--recovery-timeout", 0, "--agent-timeout", 3600)
    for _ in range(KILLS + 1):
        with daemon(*options, state=tmp_path / "state.db") as served:
            masters[:] = [served.wire]
            async with connect(masters) as client:
                await ledger.audit(client)
            async with trio.open_nursery() as nursery:
                for player in players:
                    nursery.start_soon(play, masters, player)
                nursery.start_soon(keep_connected, masters, ledger.write)
                enough = sum(agent.launches for agent in agents) + chance.randint(20, 40)
                while sum(agent.launches for agent in agents) < enough:
                    ledger.progress = trio.Event()
                    await ledger.progress.wait()
                await trio.sleep(chance.random() / 20)  # So that the blow lands anywhere in a commit.
                served.process.kill()
                await trio.to_thread.run_sync(served.finish)
                nursery.cancel_scope.cancel()
            assert not [line for line in served.lines if '"error"' in line]
    assert len(ledger.pods) > KILLS


@pytest.mark.parametrize("returning", [8, 3])
async def test_offers_are_held_back_until_most_agents_return_or_time_is_up(tmp_path, returning):
    settings = Settings(wire_port=0, manual_clock=True, state=str(tmp_path / "state.db"), recovery_timeout=30)
    specs = identical_agents(10, "cpus:1;mem:64")
    async with run_daemon(settings) as served, connect(served.wire) as client:
        await SimulatedAgents(specs).join(client)
    async with run_daemon(settings) as served, connect(served.wire) as client:
        framework = await client.subscribe()
        await client.call(RegisterAgents([Registration(spec, (), True) for spec in specs[: returning - 1]]))
        await client.advance(28)
        assert not framework.offers and (await client.summary()).holding_back
        await client.call(RegisterAgents([Registration(specs[returning - 1], (), True)]))
        await client.advance(1)
        assert len(framework.offers) == (8 if returning == 8 else 0)
        await client.advance(1)
        assert len(framework.offers) == returning


async def test_a_store_that_cannot_be_written_stops_the_daemon_with_nothing_acknowledged(tmp_path):
    state, acknowledged = tmp_path / "state.db", {}
    small_disk = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (200_000, 200_000))
    with daemon(
        state=state, preexec_fn=small_disk, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    ) as served:
        with pytest.raises(Refusal) as refused:
            async with connect(served.wire) as client:
                for number in range(1000):
                    await client.set_weights({f"role-{number}": 2})
                    acknowledged[f"role-{number}"] = 2
        assert refused.value.code == "unavailable"
        assert served.finish() == 1
        assert f"{state} cannot be written" in served.lines[-1]
    with daemon(state=state) as served:
        async with connect(served.wire) as client:
            assert await client.weights() == acknowledged != {}


def test_a_second_daemon_and_a_newer_store_are_refused_in_one_line(tmp_path):
    state = tmp_path / "state.db"
    with daemon(state=state) as served:
        second = run("serve", "--wire-port", 0, "--state", state)
        served.process.terminate()
        assert served.finish() == 0
    with closing(sqlite3.connect(state)) as database:
        database.execute("PRAGMA user_version = 999")
    before = state.read_bytes()
    older = run("serve", "--wire-port", 0, "--state", state)
    for refused, cause in ((second, "another daemon"), (older, "newer Apportion")):
        [line] = refused.stderr.splitlines()
        assert refused.returncode == 1 and cause in line
    assert state.read_bytes() == before and list(tmp_path.iterdir()) == [state]
