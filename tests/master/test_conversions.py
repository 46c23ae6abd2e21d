import pytest

from apportion.proto import Refusal
from apportion.proto.messages.agents import AgentSpec, AgentTask, UpdateAgent
from apportion.proto.messages.frameworks import OperationFailed
from apportion.proto.messages.operations import CreateVolumes, DestroyVolumes, Launch, Reserve, Unreserve
from apportion.proto.messages.operators import Operate
from apportion.proto.messages.queries import GetAgents
from support.scene import MACHINE, R, task


def reserved(name, value, *roles, **fields):
    stack = [{"type": "DYNAMIC", "role": role} for role in roles]
    return R([{"name": name, "type": "SCALAR", "scalar": {"value": value}, "reservations": stack, **fields}])


def volume(value=100, **fields):
    return reserved("disk", value, "eng", disk={"persistence": {"id": "v"}}, **fields)


async def total(scene):
    return (await scene.call(GetAgents()))[0].total


async def test_one_accept_can_reserve_create_and_launch(scene):
    agent, framework, offers = await scene.offered("eng")
    disk = reserved("disk", 100, "eng")
    await framework.accept(offers, Reserve(disk), CreateVolumes(volume()), Launch([task("t", volume())]))
    assert await total(scene) == R(MACHINE) - R("disk:100") + volume()
    with pytest.raises(Refusal, match="volume 'v' is in use"):
        await scene.call(Operate("a", DestroyVolumes(volume())))

    await agent.report(framework, "t", "finished")
    await scene.advance(1)
    await framework.accept(await framework.offers(), DestroyVolumes(volume()), Unreserve(disk))
    assert await framework.heard(OperationFailed) == []
    assert await total(scene) == R(MACHINE)


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        (Reserve(reserved("cpus", 1, "ops")), "only be reserved for that role"),
        (Reserve(reserved("cpus", 5, "eng")), "not in what is left"),
        (Reserve(R("cpus:1")), "no dynamic reservation"),
        (Unreserve(R("cpus(eng):1")), "no dynamic reservation"),
        (Unreserve(R("")), "names no resources"),
        (CreateVolumes(volume()), "not in what is left"),
        (DestroyVolumes(R("disk:1")), "not a persistent volume"),
    ],
)
async def test_a_bad_operation_is_reported_and_skipped(scene, operation, cause):
    _, framework, offers = await scene.offered("eng")
    await framework.accept(offers, operation, Launch([task("t")]))
    [failure] = await framework.heard(OperationFailed)
    assert failure.index == 0 and cause in failure.message
    assert await total(scene) == R(MACHINE)
    assert (await scene.summary()).used["cpus"] == 1


async def test_an_operator_reserves_over_offers_but_not_over_tasks(scene):
    _, framework, [offer] = await scene.offered("eng")
    await scene.call(Operate("a", Reserve(reserved("cpus", 2, "eng"))))
    assert await framework.rescinded() == [offer.id]
    await scene.advance(1)
    await framework.launch(await framework.offers(), task("t", reserved("cpus", 1, "eng")))
    await scene.advance(1)
    with pytest.raises(Refusal, match="is in use"):
        await scene.call(Operate("a", Unreserve(reserved("cpus", 2, "eng"))))
    assert await framework.rescinded() == []


async def test_a_refined_reservation_goes_only_to_the_sub_role(scene):
    await scene.agent(resources="cpus:2")
    await scene.call(Operate("a", Reserve(reserved("cpus", 2, "eng"))))
    await scene.call(Operate("a", Reserve(reserved("cpus", 1, "eng", "eng/web"))))
    data = await scene.framework("eng/data")
    await scene.advance(0)
    web = await scene.framework("eng/web")
    await scene.advance(0)
    assert [offer.resources for offer in await data.offers()] == [reserved("cpus", 1, "eng")]
    assert [offer.resources for offer in await web.offers()] == [reserved("cpus", 1, "eng", "eng/web")]


async def test_a_shared_volume_serves_many_tasks_and_outlives_none(scene):
    agent, framework, offers = await scene.offered("eng", capabilities=("SHARED_RESOURCES",))
    shared = volume(shared={})
    users = Launch([task(name, shared + R("cpus:1")) for name in "xy"])
    steps = Reserve(reserved("disk", 100, "eng")), CreateVolumes(shared), users, DestroyVolumes(shared)
    await framework.accept(offers, *steps)
    assert [failure.index for failure in await framework.heard(OperationFailed)] == [3]
    await scene.advance(1)
    [offer] = await framework.offers()
    assert shared in offer.resources
    for name in "xy":
        with pytest.raises(Refusal, match="in use"):
            await scene.call(Operate("a", DestroyVolumes(shared)))
        await agent.report(framework, name, "finished")
    await scene.call(Operate("a", DestroyVolumes(shared)))
    assert await framework.rescinded() == [offer.id]


async def test_a_change_of_resources_keeps_reservations_or_is_refused(scene):
    agent = await scene.agent(resources="cpus:4")
    await scene.call(Operate("a", Reserve(reserved("cpus", 3, "eng"))))
    with pytest.raises(Refusal, match="backs its reservations"):
        await agent.call(UpdateAgent(AgentSpec("a", R("cpus:2"))))
    await agent.call(UpdateAgent(AgentSpec("a", R("cpus:8"))))
    assert await total(scene) == R("cpus:5") + reserved("cpus", 3, "eng")


async def test_a_reservation_known_only_from_a_task_is_not_offered_twice(scene):
    brought = AgentTask("old", "eng", task("t", reserved("cpus", 3, "eng")))
    await scene.agent(resources="cpus:4", running=[brought], returning=True)
    framework = await scene.framework()
    await scene.advance(0)
    assert [offer.resources for offer in await framework.offers()] == [R("cpus:1")]


async def test_one_accept_can_make_a_volume_again_with_another_size(scene):
    _, framework, offers = await scene.offered("eng")
    await framework.accept(offers, Reserve(reserved("disk", 300, "eng")), CreateVolumes(volume(100)))
    await scene.advance(1)
    await framework.accept(await framework.offers(), DestroyVolumes(volume(100)), CreateVolumes(volume(200)))
    assert await total(scene) == R(MACHINE) - R("disk:300") + reserved("disk", 100, "eng") + volume(200)


async def test_hundreds_of_tasks_in_one_accept_are_each_charged_and_freed(scene):
    agent, framework, offers = await scene.offered("eng", capabilities=("SHARED_RESOURCES",))
    shared = volume(shared={})
    tasks = [task(f"t{number}", R("cpus:0.01") + shared) for number in range(250)]
    await framework.accept(
        offers, Reserve(reserved("disk", 100, "eng")), CreateVolumes(shared), Launch(tasks)
    )
    for spec in tasks[1:]:
        await agent.report(framework, spec.task_id, "finished")
    assert (await scene.call(GetAgents()))[0].used == R("cpus:0.01") + shared


async def test_an_agent_that_returns_shows_the_reservations_that_an_old_state_lacks(scene):
    (await scene.agent()).link.close()
    await scene.agent(running=[AgentTask("f", "eng", task("t", volume()))], returning=True)
    assert await total(scene) == R(MACHINE) - R("disk:100") + volume()


async def test_an_agent_that_returns_shows_that_a_stored_reservation_was_undone(scene):
    agent, port = await scene.agent(), R("ports:[31000-31000]")
    [stored] = port.to_objects()
    await scene.call(
        Operate("a", Reserve(R([{**stored, "reservations": [{"type": "DYNAMIC", "role": "eng"}]}])))
    )
    agent.link.close()
    await scene.agent(running=[AgentTask("f", "ops", task("t", port))], returning=True)
    assert await total(scene) == R(MACHINE)
