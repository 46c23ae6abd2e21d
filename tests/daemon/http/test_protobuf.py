import random

import pytest

from support.mesos import (
    PROTOBUF,
    SCHEDULER,
    content,
    from_protobuf,
    launch,
    scalar,
    served,
    subscribe_call,
    task,
    to_protobuf,
    value,
)
from support.mesos_calls import CALLS, KEPT, SCHEDULER_BODIES, WINDOW, damaged

READS = (
    "HEALTH", "VERSION", "MASTER", "STATE", "AGENTS", "FRAMEWORKS", "TASKS", "EXECUTORS", "ROLES", "WEIGHTS",
    "QUOTA", "MAINTENANCE_SCHEDULE", "MAINTENANCE_STATUS",
)  # fmt: skip


async def make_busy(mesos):
    scheduler, offer = await mesos.offered(name="é", role="eng")
    executor = {"executor_id": value("e"), "command": value("run"), "resources": [scalar("cpus", 0.5)]}
    tasks = (
        task("rich") | KEPT,
        task("custom", executor=executor) | {"command": None},
        task("short", "sleep 0"),
    )
    await scheduler.accept(offer, launch(*tasks))
    await mesos.cluster.add_agents(
        300, "cpus:1;ports(eng):[1-9];slots:{a}", attributes={"rack": "r", "age": 1.0}
    )
    await mesos.change("UPDATE_WEIGHTS", weight_infos=[{"role": "eng", "weight": 2}])
    await mesos.change("UPDATE_QUOTA", quota_configs=[{"role": "ops", "guarantees": {"cpus": value(1)}}])
    window = WINDOW | {"machine_ids": [{"hostname": offer["hostname"]}]}
    await mesos.change("UPDATE_MAINTENANCE_SCHEDULE", schedule={"windows": [window]})
    await mesos.cluster.advance(0.5)
    return scheduler


async def test_every_read_is_the_same_in_both_encodings():
    async with served(protobuf=True) as mesos:
        await make_busy(mesos)
        for kind in READS:
            in_json = (await mesos.http.post("/api/v1", json={"type": f"GET_{kind}"})).json()
            expected = from_protobuf(to_protobuf(in_json, "OperatorResponse"), "OperatorResponse")
            assert await mesos.ask(f"GET_{kind}") == expected[f"get_{kind.lower()}"]
        assert {"name": "master/slaves_active", "value": 301} in (await mesos.ask("GET_METRICS"))["metrics"]


async def test_a_task_is_shown_back_as_it_was_launched():
    async with served(protobuf=True) as mesos:
        await make_busy(mesos)
        assert (await mesos.ask("GET_TASKS"))["tasks"][0]["container"] == KEPT["container"]
        mesos.protobuf = False
        [listed] = (await mesos.get("/tasks?task_id=rich"))["tasks"]
        for shown in (listed, (await mesos.ask("GET_TASKS"))["tasks"][0]):
            assert {name: shown[name] for name in KEPT} == KEPT


@pytest.mark.parametrize(
    ("protobuf", "accept", "answer"),
    [(True, "*/*", "json"), (False, "application/x-protobuf", "x-protobuf"), (True, "", "json")],
)
async def test_a_call_and_its_answer_may_differ_in_encoding(protobuf, accept, answer):
    async with served() as mesos:
        sent = content(subscribe_call(), "SchedulerCall", protobuf, {"Accept": accept})
        async with mesos.http.stream("POST", SCHEDULER, **sent) as response:
            assert response.headers["Content-Type"] == f"application/{answer}"


async def test_bad_protobuf_gets_400_and_changes_nothing():
    chance = random.Random(3)
    async with served(protobuf=True) as mesos:
        scheduler, _ = await mesos.offered(id=value("id"))
        headers = PROTOBUF | {"Mesos-Stream-Id": scheduler.stream_id}
        before, refused = await mesos.get("/state"), 0
        for _ in range(200):
            call = chance.choice(CALLS[1:])
            path, type = (
                (SCHEDULER, "SchedulerCall")
                if call["type"] in SCHEDULER_BODIES
                else ("/api/v1", "OperatorCall")
            )
            response = await mesos.http.post(
                path, content=damaged(to_protobuf(call, type), chance), headers=headers
            )
            assert response.status_code in (200, 202, 400, 501), response.text
            after = await mesos.get("/state")
            if response.is_error:
                assert after == before
                refused += 1
            before = after
        assert refused > 100
        for body in (b"", b"\xff" * 9, b'{"type": "GET_HEALTH"}', b"\x08\x63"):
            assert (await mesos.http.post("/api/v1", content=body, headers=PROTOBUF)).status_code == 400
