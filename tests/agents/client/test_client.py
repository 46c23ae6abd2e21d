import pytest
import trio

from apportion.agents import connect
from apportion.proto import Refusal
from apportion.proto.messages.frameworks import FrameworkEvent, Offers, Subscribed, Suppress
from apportion.proto.messages.offers import Window
from apportion.proto.messages.operations import Reserve
from apportion.proto.messages.operators import Maintenance, Quota
from apportion.proto.resources import Kind, Reservation, Resources

pytestmark = pytest.mark.cluster(wire_port=0)


@pytest.fixture
async def client(cluster):
    async with connect(cluster.daemon.wire) as connected:
        yield connected


async def test_concurrent_subscriptions_each_get_their_own_events(cluster, client):
    handles = {}

    async def subscribe(number):
        try:
            handles[number] = await client.subscribe(f"f{number}", "bad role" if number % 3 else f"r{number}")
        except Refusal:
            assert number % 3

    async with trio.open_nursery() as nursery:
        for number in range(300):
            nursery.start_soon(subscribe, number)
    await cluster.add_agents(100)
    await client.settle()
    assert len(handles) == 100
    for number, handle in handles.items():
        assert [offer.role for offer in handle.offers] == [f"r{number}"]


async def test_refusals_are_raised_or_kept_and_the_connection_goes_on(client):
    with pytest.raises(Refusal, match="nobody") as caught:
        await client.call(Suppress("nobody"))
    assert caught.value.code == "unknown"
    await client.send(Suppress("nobody"))
    await client.flush()
    assert [error.code for error in client.errors] == ["unknown"]


@pytest.mark.parametrize("name", ["x" * 2**24, "\ud800"], ids=["oversized", "not text"])
async def test_what_cannot_be_sent_is_refused_here(client, name):
    with pytest.raises(Refusal, match="Subscribe"):
        await client.subscribe(name)
    assert await client.frameworks() == []


async def test_listeners_hear_subclasses(cluster, client):
    heard = []
    client.listen(FrameworkEvent, heard.append)
    await cluster.add_agents()
    await client.subscribe()
    await client.settle()
    assert [type(event) for event in heard] == [Subscribed, Offers]


async def test_commands_that_nobody_waited_for_are_applied_before_closing(cluster):
    async with connect(cluster.daemon.wire) as client:
        framework = await client.subscribe(confirm=False, failover_timeout=60)
        await framework.teardown()
    assert await cluster.client.frameworks() == []
    with pytest.raises(Refusal, match="the client is closed"):
        await client.summary()


async def test_long_lists_come_whole(cluster, client):
    ids = await cluster.add_agents(5001, "cpus:1")
    framework = await cluster.add_framework(confirm=False)
    await cluster.settle()
    for offer in framework.offers[:1000]:
        await framework.launch(offer, "cpus:1")
    await framework.decline()
    await cluster.settle()
    assert [view.spec.id for view in await client.agents()] == ids
    assert sorted((await client.agent_loads()).values()) == [0] * 4001 + [100] * 1000
    assert len({view.serial for view in await client.tasks()}) == 1000


async def test_operators_changes_read_back(cluster, client):
    first, second = await cluster.add_agents(2)
    await client.set_weights({"eng": 2})
    await client.set_quota("eng", "cpus:1", {"cpus": 2, "gpus": 0})
    assert await client.weights() == {"eng": 2}
    assert await client.quotas() == [Quota("eng", {"cpus": 1}, {"cpus": 2, "gpus": 0})]
    await client.remove_quota("eng")
    assert await client.quotas() == []

    reserved = Resources.of([(Kind("cpus", reservations=(Reservation("eng", dynamic=True),)), 1000)])
    await client.operate(first, Reserve(reserved))
    await client.remove_agent(second)
    (view,) = await client.agents()
    assert reserved in view.total


async def test_a_machine_goes_down_for_maintenance_and_comes_back(cluster, client):
    first, second = await cluster.add_agents(2)
    await client.set_maintenance([Maintenance([first], Window(10))])
    await client.start_maintenance(first)
    assert (await client.maintenance()).down == [first]
    await cluster.add_agents(first=0)
    assert list(await client.agent_loads()) == [second]

    await client.stop_maintenance(first)
    assert (await client.maintenance()).schedule == []
    await cluster.add_agents(first=0)
    assert list(await client.agent_loads()) == [first, second]


async def test_a_deactivated_agent_is_offered_again_once_reactivated(cluster, client):
    (agent,) = await cluster.add_agents()
    await client.deactivate_agent(agent)
    framework = await cluster.add_framework()
    await cluster.advance(1)
    assert framework.offers == []
    await client.reactivate_agent(agent)
    await cluster.advance(1)
    assert [offer.agent.id for offer in framework.offers] == [agent]


async def test_one_name_stands_for_a_list_and_resources_for_amounts(cluster, client):
    _, second = await cluster.add_agents(2)
    await client.set_allow_list(second)
    await client.set_quota("ops", limits=Resources.parse("cpus:2;mem:64"))
    framework = await cluster.add_framework(roles="eng")
    await framework.update(roles="ops")
    await cluster.settle()
    (offer,) = framework.offers
    assert (offer.agent.id, offer.role, str(offer.resources)) == (second, "ops", "cpus:2;mem:64")


async def test_a_follower_of_the_clock_acts_within_an_advance(cluster, client):
    await cluster.add_agents()
    framework = await client.subscribe()
    declined_at = []

    async def react(now):
        with pytest.raises(RuntimeError, match="use send"):
            await client.summary()
        if framework.offers:
            declined_at.append(now)
            await framework.decline(refuse_seconds=0)

    await client.follow_clock(react)
    await cluster.advance(3)
    assert declined_at == [0, 1, 2, 3]
