import pytest

from apportion.proto import Refusal, Resources
from apportion.proto.messages.frameworks import Offers, Rescinded, Unsubscribed, Update
from apportion.proto.messages.offers import Window
from apportion.proto.messages.operators import Maintenance


async def offered(cluster, agents=1, **options):
    await cluster.add_agents(agents, "cpus:4;mem:4096")
    framework = await cluster.add_framework("web", **options)
    await cluster.settle()
    return framework


async def test_offers_are_outstanding_until_answered_or_rescinded(cluster):
    web = await offered(cluster, 3)
    first, second, third = web.offers
    await web.decline(first)
    await cluster.client.deactivate_agent(second.agent.id)
    assert web.offers == [third]
    assert web.take_events() == [Rescinded(web.id, [second.id])]
    await web.decline()
    assert web.offers == []
    assert (await cluster.client.summary()).gauges["offers"] == 0


async def test_a_refused_answer_leaves_the_handle_as_it_was(cluster):
    web = await offered(cluster)
    offers = web.offers
    with pytest.raises(Refusal):
        await web.launch(offers[0], "cpus:1", refuse_seconds=float("nan"))
    with pytest.raises(Refusal):
        await web.decline(refuse_seconds=float("nan"))
    assert (web.offers, web.tasks) == (offers, {})


async def test_task_states_follow_updates_which_are_acknowledged(cluster):
    web = await offered(cluster)
    task = await web.launch(web.offers[0], "cpus:1;mem:64", "sleep 2")
    assert web.tasks == {task: "staging"}
    await cluster.advance(1000)
    assert await web.wait_for_task(task) == "finished"
    assert [(event.state, event.time) for event in web.events] == [("running", 0), ("finished", 2)]


async def test_without_automatic_acknowledgement_updates_wait(cluster):
    web = await offered(cluster, acknowledge=False)
    task = await web.launch(web.offers[0], "cpus:1", "sleep 2")
    await cluster.advance(11)
    first, again = web.take_events()
    assert (first.state, again.uuid) == ("running", first.uuid)
    await web.acknowledge(first)
    assert web.tasks[task] == "finished"


async def test_a_duplicate_launch_does_not_hide_the_running_task(cluster):
    web = await offered(cluster, 2)
    await web.launch(web.offers[0], "cpus:1", task_id="one")
    await cluster.settle()
    await web.launch(web.offers[0], "cpus:1", task_id="one")
    assert (web.events[-1].state, web.tasks) == ("error", {"one": "running"})


async def test_iteration_gives_each_offer_once_and_ends_with_the_subscription(cluster):
    web = await offered(cluster)
    assert await anext(web) == Offers(web.id, web.offers)
    await cluster.add_agents()
    await cluster.settle()
    assert await anext(web) == Offers(web.id, web.offers[1:])
    await web.teardown()
    assert [type(event) async for event in web] == [Unsubscribed]
    with pytest.raises(Refusal, match="is disconnected: the framework tore itself down"):
        await web.wait_for_offers()


async def test_unread_events_are_bounded(cluster):
    web = await offered(cluster, backlog=3)
    await web.reconcile(*"abcde")
    assert [event.task_id for event in web.events if isinstance(event, Update)] == ["c", "d", "e"]
    assert web.missed_events == 2


async def test_suppress_revive_and_update(cluster):
    web = await offered(cluster, roles=["a", "b"])
    await web.suppress()
    await web.decline(refuse_seconds=0)
    await cluster.advance(5)
    assert web.offers == []
    await web.revive("b")
    await cluster.settle()
    assert [offer.role for offer in web.offers] == ["b"]
    await web.update(roles=["c"], min_allocatable={"c": ["cpus:2"]})
    await cluster.advance(1)
    assert [offer.role for offer in web.offers] == ["c"]
    assert web.spec.min_allocatable == {"c": [Resources.parse("cpus:2")]}


async def test_taking_over_ends_the_old_handle(cluster):
    old = await offered(cluster)
    task = await old.launch(old.offers[0], "cpus:1")
    await cluster.settle()
    new = await cluster.add_framework("web", framework_id=old.id)
    await new.reconcile()
    assert (new.id, new.tasks, new.ended) == (old.id, {task: "running"}, "")
    assert old.events[-1].reason == "failed_over"


async def test_inverse_offers(cluster):
    web = await offered(cluster)
    agent = web.offers[0].agent
    await web.launch(web.offers[0], "cpus:1")
    await cluster.client.set_maintenance([Maintenance([agent.hostname], Window(100))])
    await cluster.advance(1)
    assert [offer.agent_id for offer in web.inverse_offers.values()] == [agent.id]
    await web.answer_inverse_offers(web.inverse_offers.values(), accept=True)
    assert web.inverse_offers == {}
    assert [answer.answer for answer in (await cluster.client.maintenance()).answers] == ["accept"]
