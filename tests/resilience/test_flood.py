"""One peer that never stops talking costs the others only its turn."""

import pytest
import trio

from apportion.agents import SimulatedAgents, connect, identical_agents
from apportion.proto.addresses import split_address
from apportion.proto.frames import pack
from apportion.proto.messages.operators import SetWeights
from apportion.proto.messages.queries import GetAgents, GetSummary
from apportion.proto.messages.session import PROTOCOL_VERSION, Hello
from support.processes import daemon

ROUND_TRIPS = 5


async def flood(address, command, task_status):
    async def discard():
        async for _ in stream:
            pass

    async with await trio.open_tcp_stream(*split_address(address)) as stream, trio.open_nursery() as nursery:
        nursery.start_soon(discard)
        burst = pack(command, 2) * 10_000
        await stream.send_all(pack(Hello(PROTOCOL_VERSION), 1) + pack(command, 2) * 500)
        task_status.started()
        while True:
            await stream.send_all(burst)


@pytest.mark.parametrize("command", [GetSummary(), GetAgents(), SetWeights({"noisy": 2})], ids=repr)
async def test_others_are_served_while_a_flood_goes_on(tmp_path, command):
    with daemon(state=tmp_path / "state.db") as served:
        async with connect(served.wire) as client, trio.open_nursery() as nursery:
            await SimulatedAgents(identical_agents(50, "cpus:1;mem:64")).join(client)
            await nursery.start(flood, served.wire, command)
            async with connect(served.wire) as newcomer:
                framework = await newcomer.subscribe()
                for _ in range(ROUND_TRIPS):
                    assert len(await framework.wait_for_offers(50)) == 50
                    await framework.decline(refuse_seconds=0)
                    await framework.revive()
            nursery.cancel_scope.cancel()
