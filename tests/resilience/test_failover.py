"""Three daemons on a three-member etcd, with the default lease."""

import signal
from contextlib import ExitStack

import httpx
import pytest
import trio

from apportion.agents import SimulatedAgents, connect, identical_agents, simulate
from apportion.proto.addresses import split_address
from apportion.proto.errors import Refusal
from apportion.proto.frames import FrameReader, pack, unpack
from apportion.proto.messages.frameworks import Offers
from apportion.proto.messages.operators import SetWeights
from apportion.proto.messages.session import PROTOCOL_VERSION, Hello
from support.etcd import etcd_cluster
from support.processes import daemon


class Cluster:
    def __init__(self, etcd, daemons):
        self.etcd = etcd
        self.leader, *self.standbys = daemons
        self.masters = [served.wire for served in reversed(daemons)]


@pytest.fixture
def cluster():
    with etcd_cluster(3) as etcd, ExitStack() as stack:
        etcd.members.sort(
            key=lambda member: not member.leads()
        )  # The daemons start on the worst one to lose.
        daemons = [stack.enter_context(daemon(state=etcd.url()))]
        daemons[0].wait_for("leading")
        daemons += (stack.enter_context(daemon(state=etcd.url())) for _ in range(2))
        yield Cluster(etcd, daemons)


async def greet(address):
    async with await trio.open_tcp_stream(*split_address(address)) as stream:
        await stream.send_all(pack(Hello(PROTOCOL_VERSION), 1))
        return unpack(next(FrameReader().feed(await stream.receive_some())))


async def assert_redirects(standby, leader):
    answer = await greet(standby.wire)
    assert (answer["code"], answer["leader"]) == ("not_leader", leader.wire)
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        for method, path in (("POST", "/api/v1/scheduler"), ("POST", "/api/v1"), ("GET", "/roles?a=b")):
            response = await http.request(method, f"http://{standby.http}{path}", json={"type": "GET_HEALTH"})
            assert (response.status_code, response.headers["location"]) == (
                307,
                f"http://{leader.http}{path}",
            )


@pytest.mark.slow
async def test_the_leader_is_killed_after_a_member_of_etcd(cluster):
    await assert_redirects(cluster.standbys[0], cluster.leader)
    async with simulate(cluster.masters, SimulatedAgents(identical_agents(5, "cpus:2;mem:256"))):
        async with connect(cluster.masters) as client:
            framework = await client.subscribe("survivor", "eng", failover_timeout=600)
            task_id = await framework.launch((await framework.wait_for_offers(5))[0], "cpus:2;mem:256")
            await framework.wait_for_task(task_id, "running")

            cluster.etcd.members[0].kill()
            await client.set_weights({"eng": 3})
            await trio.to_thread.run_sync(cluster.etcd.outlast, 3)
            await client.set_weights({"ops": 2})
            assert not framework.ended and len(framework.offers) == 4

        cluster.leader.process.kill()
        killed_at = trio.current_time()
        async with connect(cluster.masters, wait=60) as client:
            framework = await client.subscribe("survivor", "eng", framework_id=framework.id)
            await framework.wait_for_offers(4)
            print(f"offers were back after {trio.current_time() - killed_at:.1f} s")
            await framework.reconcile(task_id)
            assert framework.tasks == {task_id: "running"} and len(framework.offers) == 4
            assert await client.weights() == {"eng": 3, "ops": 2}
    answers = [await greet(standby.wire) for standby in cluster.standbys]
    assert sorted(answer["type"] for answer in answers) == ["error", "reply"]


@pytest.mark.slow
async def test_a_pause_of_etcds_own_leader_costs_nothing_nor_does_its_waking(cluster):
    paused, other, _ = cluster.etcd.members
    async with connect(cluster.leader.wire) as client:
        await SimulatedAgents(identical_agents(5, "cpus:2;mem:256")).join(client)
        framework = await client.subscribe("bystander")
        await framework.wait_for_offers(5)
        for number, change in enumerate((signal.SIGSTOP, signal.SIGCONT)):
            paused.process.send_signal(change)
            await client.set_weights({"ops": 2 + number})
            await trio.to_thread.run_sync(cluster.etcd.outlast, 4, other)
        assert await client.weights() == {"ops": 3}
        assert not framework.ended and len(framework.offers) == 5
    await assert_redirects(cluster.standbys[0], cluster.leader)


@pytest.mark.slow
async def test_a_leader_that_wakes_after_its_lease_offers_and_writes_nothing(cluster):
    old = cluster.leader
    async with connect(old.wire, heartbeat=False) as stale:
        await SimulatedAgents(identical_agents(5, "cpus:2;mem:256")).join(stale)
        framework = await stale.subscribe("sleeper", failover_timeout=600, confirm=False)
        await framework.wait_for_offers(5)
        old.process.send_signal(signal.SIGSTOP)
        offered = []
        stale.listen(Offers, offered.append)
        # These wait in its socket, and would each lead to an offer or a write.
        await framework.decline(refuse_seconds=0)
        await framework.revive()
        await stale.send(SetWeights({"stale": 9}))

        async with connect(cluster.masters, wait=60) as client:
            await client.set_weights({"fresh": 2})
            before = cluster.etcd.dump("apportion")
            old.process.send_signal(signal.SIGCONT)
            with pytest.raises(Refusal):
                await stale.flush()
            assert await trio.to_thread.run_sync(old.finish) == 1
            assert "no longer the leader" in old.lines[-1]
            assert not offered
            assert cluster.etcd.dump("apportion") == before
            assert await client.weights() == {"fresh": 2}
