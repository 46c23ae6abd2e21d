"""Scripted failures, and a clock that waits for frameworks, as a test in another language has them."""

import pytest
import trio

from support.mesos import capable, in_both_encodings, launch, served, task, value

AWARE = {"capabilities": capable("PARTITION_AWARE")}


async def running(mesos, **info):
    scheduler, offer = await mesos.offered(**info)
    await scheduler.accept(offer, launch(task("t", "serve")))
    await mesos.cluster.settle()
    assert await scheduler.states() == {"t": "TASK_RUNNING"}
    return scheduler, offer["agent_id"]["value"]


async def cut_off(mesos, agent_id):
    await mesos.fault("partition", agent_id=agent_id)
    await mesos.http.post("/clock", json={"advance": 600})


async def test_a_task_fails_with_the_reason_given():
    async with served() as mesos:
        scheduler, _ = await running(mesos)
        for path, body, status in [
            ("fail_task", {"task_id": "other"}, 404),
            ("fail_task", {"task": "t"}, 400),
            ("explode", {}, 404),
        ]:
            assert (await mesos.http.post(f"/faults/{path}", json=body)).status_code == status
        await mesos.fault(
            "fail_task", task_id="t", message="boom", reason="REASON_CONTAINER_LIMITATION_MEMORY"
        )
        [update] = await scheduler.updates()
        assert (update["state"], update["message"]) == ("TASK_FAILED", "boom")
        assert update["reason"] == "REASON_CONTAINER_LIMITATION_MEMORY"


@in_both_encodings
async def test_a_partition_shows_everywhere_until_it_heals(protobuf):
    async with served(protobuf=protobuf) as mesos:
        scheduler, agent_id = await running(mesos, **AWARE)
        await cut_off(mesos, agent_id)
        events = {event["type"]: event for event in await scheduler.events()}
        assert events["FAILURE"]["failure"] == {"agent_id": value(agent_id)}
        status = events["UPDATE"]["update"]["status"]
        assert status["state"] == "TASK_UNREACHABLE" and "unreachable_time" in status
        await scheduler.call("RECONCILE", tasks=[{"task_id": value("t")}])
        assert await scheduler.states() == {"t": "TASK_UNREACHABLE"}

        state, metrics = await mesos.get("/state"), await mesos.get("/metrics/snapshot")
        assert (state["slaves"], state["unreachable_slaves"], state["frameworks"][0]["tasks"]) == ([], 1, [])
        assert [each["id"] for each in state["frameworks"][0]["unreachable_tasks"]] == ["t"]
        assert len((await mesos.ask("GET_TASKS"))["unreachable_tasks"]) == 1
        assert (metrics["master/tasks_unreachable"], metrics["master/slaves_unreachable"]) == (1, 1)

        await mesos.fault("heal", agent_id=agent_id)
        await mesos.http.post("/clock")
        assert await scheduler.states() == {"t": "TASK_RUNNING"}
        assert (await mesos.get("/metrics/snapshot"))["master/tasks_unreachable"] == 0


@pytest.mark.parametrize(("info", "states"), [(AWARE, ["UNREACHABLE", "GONE_BY_OPERATOR"]), ({}, ["LOST"])])
async def test_an_unreachable_agent_can_be_marked_gone(info, states):
    async with served() as mesos:
        scheduler, agent_id = await running(mesos, **info)
        await cut_off(mesos, agent_id)
        await mesos.change("MARK_AGENT_GONE", agent_id=value(agent_id))
        heard = [update["state"].removeprefix("TASK_") for update in await scheduler.updates()]
        assert list(dict.fromkeys(heard)) == states


@pytest.mark.parametrize("fault", ["drop_framework", "restart_master"])
async def test_a_framework_loses_its_stream_and_finds_its_task_again(fault):
    async with served() as mesos:
        scheduler, _ = await running(mesos, failover_timeout=60)
        await mesos.fault(fault, **({"framework_id": scheduler.id} if fault == "drop_framework" else {}))
        assert (await mesos.until_disconnected(scheduler.id)).status_code == 403
        again = await mesos.subscribe(id=value(scheduler.id), failover_timeout=60)
        await mesos.cluster.settle()
        await again.call("RECONCILE")
        assert await again.states() == {"t": "TASK_RUNNING"}


async def react(scheduler, heard):
    """Runs one short task after another. It also changes its spec on the way, which waits for a reply."""
    while event := await scheduler.next():
        if event["type"] == "OFFERS":
            [offer] = event["offers"]["offers"]
            assert (
                await scheduler.post("UPDATE_FRAMEWORK", framework_info={"name": "new", **AWARE})
            ).status_code == 200
            await scheduler.accept(
                offer, launch(task(f"t{len(heard)}", "sleep 9.5", cpus=4)), refuse_seconds=10
            )
        elif event["type"] == "UPDATE":
            status = event["update"]["status"]
            heard.append((status["timestamp"], status["state"]))
            await scheduler.call(
                "ACKNOWLEDGE", **{key: status[key] for key in ("agent_id", "task_id", "uuid")}
            )


async def test_with_patience_a_long_advance_waits_for_the_framework_at_every_instant():
    async with served(framework_patience=25, settle_timeout=30) as mesos, trio.open_nursery() as nursery:
        [agent_id] = await mesos.cluster.add_agents(1, "cpus:4;mem:64")
        heard = []
        nursery.start_soon(react, await mesos.subscribe(**AWARE), heard)
        await mesos.http.post("/clock", json={"advance": 25})
        assert heard == [
            (time, "TASK_FINISHED" if time % 1 else "TASK_RUNNING") for time in (0, 9.5, 10, 19.5, 20)
        ]
        await cut_off(mesos, agent_id)
        assert heard[-1][1] == "TASK_UNREACHABLE"
        nursery.cancel_scope.cancel()


async def test_an_offer_that_is_held_uses_up_the_patience_once():
    async with served(framework_patience=0.05) as mesos:
        await mesos.cluster.add_agents(1)
        scheduler = await mesos.subscribe()
        with trio.fail_after(30):
            await mesos.cluster.advance(100_000)
        assert len(await scheduler.offers()) == 1
