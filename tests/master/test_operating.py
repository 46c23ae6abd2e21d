"""What operators list, watch and kill, and what frameworks hear of their operations."""

import pytest
import structlog

from apportion.proto import Refusal
from apportion.proto.messages import agents, changes, frameworks, operations, operators, queries
from apportion.proto.resources import Kind, Reservation, Resources
from support.scene import task

RESERVED = Resources.of([(Kind("cpus", reservations=(Reservation("eng", dynamic=True),)), 1000)])


async def test_a_watcher_hears_of_each_change_until_it_stops(scene):
    await scene.call(changes.WatchCluster())
    agent, framework, offers = await scene.offered()
    await framework.launch(offers, task("t"))
    await agent.report(framework, "t", "running")
    await scene.call(operators.RemoveAgent("a"))
    await framework.call(frameworks.Teardown(framework.id))
    assert [type(change).__name__ for change in await scene.heard(changes.Change)] == [
        "AgentAdded", "FrameworkAdded", "TaskAdded", "TaskUpdated", "TaskUpdated", "AgentDropped",
        "FrameworkDropped",
    ]  # fmt: skip
    await scene.call(changes.WatchCluster(stop=True))
    await scene.agent()
    assert await scene.heard(changes.Change) == []


async def test_an_operator_kills_a_task_and_that_is_logged_with_who_did(scene):
    agent, framework, offers = await scene.offered()
    await framework.launch(offers, task("t"))
    with structlog.testing.capture_logs() as lines:
        await scene.call(operators.StopTask("t", grace_seconds=2))
    assert [(line["event"], line["task_id"], line["peer"]) for line in lines] == [
        ("stop task", "t", "operator")
    ]
    assert await agent.heard(agents.KillTask) == [
        agents.KillTask("a", framework.id, "t", 2, "task_killed_by_operator")
    ]
    await agent.report(framework, "t", "killed")
    assert await framework.updates() == [("t", "killed", "task_killed_by_operator")]


async def test_offers_roles_and_tasks_come_in_pages_and_by_filter(scene):
    for name in "abc":
        await scene.agent(name)
    first, second = await scene.framework("eng/web"), await scene.framework("eng-2")
    await scene.advance(0)
    page = await scene.call(queries.GetOffers(limit=2))
    page += await scene.call(queries.GetOffers((page[-1].framework_id, page[-1].id)))
    assert page == await first.offers() + await second.offers()
    assert [view.role for view in await scene.call(queries.GetRoles(limit=2))] == ["eng", "eng/web"]
    assert [view.role for view in await scene.call(queries.GetRoles("eng/web", 2))] == ["eng-2"]

    for offer in page:
        owner = first if offer.framework_id == first.id else second
        await owner.launch([offer], task(f"on-{offer.agent.id}"))
    for query, expected in (
        (queries.GetTasks(agent_id="b"), ["on-b"]),
        (queries.GetTasks(task_id="on-c"), ["on-c"]),
        (queries.GetTasks(agent_id="b", task_id="on-c"), []),
        (queries.GetTasks(framework_id=second.id, limit=1, after=1), [f"on-{page[-1].agent.id}"]),
    ):
        assert [view.spec.task_id for view in await scene.call(query)] == expected
    assert [view.spec.id for view in await scene.call(queries.GetAgents(ids=("c", "x", "a")))] == ["a", "c"]


async def test_an_operation_with_an_id_is_reported_until_acknowledged(scene):
    _, framework, offers = await scene.offered("eng")
    await framework.accept(offers, *[operations.Reserve(RESERVED, "keep")] * 2)
    done, duplicate = await framework.heard(frameworks.OperationUpdate)
    assert (done.state, done.converted, duplicate.state, duplicate.uuid) == (
        "finished",
        RESERVED,
        "error",
        None,
    )
    await scene.advance(10)
    assert await framework.heard(frameworks.OperationUpdate) == [done]
    await framework.call(frameworks.AcknowledgeOperation(framework.id, "keep", done.uuid))
    await scene.advance(100)
    await framework.call(frameworks.ReconcileOperations(framework.id, ("keep",)))
    assert [update.state for update in await framework.heard(frameworks.OperationUpdate)] == ["unknown"]


async def test_an_external_node_is_never_offered_and_goes_with_its_connection(scene):
    node, framework = await scene.agent(external=True), await scene.framework()
    await scene.advance(1)
    assert await framework.offers() == []
    with pytest.raises(Refusal, match="use kubectl"):
        await scene.call(operators.DrainAgent("a"))
    node.link.close()
    assert await scene.call(queries.GetAgents()) == await scene.call(queries.GetUnreachableAgents()) == []
