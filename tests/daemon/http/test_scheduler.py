import json
from base64 import b64decode
from ipaddress import ip_address

import h11
import pytest

from apportion.proto.messages.agents import (
    AgentSpec,
    ExecutorMessage,
    RegisterAgents,
    Registration,
    ReportTasks,
    TaskReport,
)
from apportion.proto.resources import Resources
from support.mesos import (
    IDLE_SECONDS,
    SCHEDULER,
    capable,
    in_both_encodings,
    launch,
    raw_post,
    scalar,
    served,
    subscribe_call,
    task,
    value,
)

EXECUTOR = {"executor_id": value("e"), "resources": [scalar("cpus", 0.5)]}


async def test_a_task_runs_from_offer_to_finish():
    async with served() as mesos:
        await mesos.cluster.add_agents(
            1, "cpus:4;mem:4096;ports:[80-90]", attributes={"rack": "é", "age": 2.0}
        )
        scheduler = await mesos.subscribe()
        assert scheduler.response.headers["Transfer-Encoding"] == "chunked"
        assert scheduler.subscribed["heartbeat_interval_seconds"] == 15
        assert scheduler.subscribed["master_info"]["port"] == mesos.http.base_url.port
        assert await scheduler.next() == {"type": "HEARTBEAT"}

        await mesos.cluster.settle()
        [offer] = (await scheduler.next())["offers"]["offers"]
        assert await scheduler.next() == {"type": "HEARTBEAT"}
        assert offer["framework_id"] == value(scheduler.id)
        assert "allocation_info" not in offer
        assert offer["resources"] == [
            scalar("cpus", 4, role="*"),
            scalar("mem", 4096, role="*"),
            {"name": "ports", "type": "RANGES", "ranges": {"range": [{"begin": 80, "end": 90}]}, "role": "*"},
        ]
        assert offer["attributes"] == [{"name": "rack", "type": "TEXT", "text": value("é")}, scalar("age", 2)]

        await scheduler.accept(offer, launch(task("t", agent_id=offer["agent_id"])))
        await mesos.cluster.advance(5)
        [running] = await scheduler.updates()
        assert (running["state"], running["source"]) == ("TASK_RUNNING", "SOURCE_EXECUTOR")
        assert len(b64decode(running["uuid"])) == 16
        [finished] = await scheduler.updates()
        assert (finished["state"], finished["timestamp"]) == ("TASK_FINISHED", 5)


async def test_a_quiet_stream_has_heartbeats_and_outlives_the_handshake_timeout(mock_clock):
    async with served() as mesos:
        scheduler = await mesos.subscribe()
        mock_clock.autojump_threshold = IDLE_SECONDS
        assert [(await scheduler.next())["type"] for _ in range(5)] == ["HEARTBEAT"] * 5


async def test_the_clock_route_settles_and_advances_so_that_filters_expire():
    async with served() as mesos:
        await mesos.cluster.add_agents(1)
        scheduler = await mesos.subscribe()
        assert await scheduler.offers() == []
        await mesos.http.post("/clock", json={})
        [offer] = await scheduler.offers()
        await scheduler.call("DECLINE", offer_ids=[offer["id"], value("no-such-offer")])
        assert (await mesos.http.post("/clock", json={"advance": 4})).json()["now"] == 4
        assert await scheduler.offers() == []
        await mesos.http.post("/clock", json={"advance": 2})
        assert len(await scheduler.offers()) == 1
        for bad in ({"advance": -1}, {"seconds": 1}, {"advance": "soon"}, []):
            assert (await mesos.http.post("/clock", json=bad)).status_code == 400
        assert await mesos.get("/clock") == {"now": 6, "manual": True, "allocation_interval": 1}


async def test_suppress_and_revive_ignore_a_foreign_role():
    async with served() as mesos:
        scheduler, offer = await mesos.offered()
        await scheduler.call("SUPPRESS")
        await scheduler.accept(offer, refuse_seconds=1e300)
        await scheduler.call("REVIVE", roles=["*", "foreign"])
        await scheduler.call("REQUEST", requests=[])
        await mesos.cluster.advance(3)
        assert await scheduler.offers() == []
        await scheduler.call("REVIVE")
        await mesos.cluster.settle()
        assert len(await scheduler.offers()) == 1


async def test_invalid_tasks_fail_alone():
    async with served() as mesos:
        scheduler, offer = await mesos.offered()
        invalid = [
            task("negative", cpus=-1),
            task("greedy", cpus=100),
            task("elsewhere", agent_id=value("other")),
            task("both", executor=EXECUTOR),
            task("untyped", resources=[{"name": "cpus"}]),
        ]
        await scheduler.accept(offer, launch(*invalid, task("good")))
        await mesos.cluster.settle()
        *errors, good = await scheduler.updates()
        assert [(error["state"], error["reason"], error["source"], "uuid" in error) for error in errors] == [
            ("TASK_ERROR", "REASON_TASK_INVALID", "SOURCE_MASTER", False)
        ] * len(invalid)
        assert "task_infos[0].resources" in errors[0]["message"] and "negative" in errors[0]["message"]
        assert good["state"] == "TASK_RUNNING"


@pytest.mark.parametrize(
    ("capabilities", "offer_id", "state"),
    [([], "12345", "TASK_LOST"), (capable("PARTITION_AWARE"), "c0ffee-O7", "TASK_DROPPED")],
)
async def test_a_stale_offer_loses_its_tasks(capabilities, offer_id, state):
    async with served() as mesos:
        scheduler = await mesos.subscribe(capabilities=capabilities)
        await scheduler.accept({"id": value(offer_id)}, launch(task("t")))
        [update] = await scheduler.updates()
        assert (update["state"], update["reason"]) == (state, "REASON_INVALID_OFFERS")


@in_both_encodings
async def test_kill_shutdown_and_reconcile(protobuf):
    async with served(protobuf=protobuf) as mesos:
        scheduler, offer = await mesos.offered()
        members = [task(name, cpus=0.5) | {"command": None} for name in "ab"]
        group = {
            "type": "LAUNCH_GROUP",
            "launch_group": {"executor": EXECUTOR, "task_group": {"tasks": members}},
        }
        await scheduler.accept(offer, group, launch(task("c")))
        await mesos.cluster.settle()
        assert await scheduler.states() == dict.fromkeys("abc", "TASK_RUNNING")
        [executor] = (await mesos.ask("GET_EXECUTORS"))["executors"]
        assert executor["executor_info"]["executor_id"] == value("e")

        await scheduler.call("RECONCILE")
        assert {(each["reason"], "uuid" in each) for each in await scheduler.updates()} == {
            ("REASON_RECONCILIATION", False)
        }
        await scheduler.call("KILL", task_id=value("c"))
        await scheduler.call("KILL", task_id=value("unknown"))
        await mesos.cluster.settle()
        assert await scheduler.states() == {"c": "TASK_KILLED", "unknown": "TASK_LOST"}
        await scheduler.call("SHUTDOWN", agent_id=value("unknown"), executor_id=value("e"))
        await scheduler.call("SHUTDOWN", agent_id=offer["agent_id"], executor_id=value("e"))
        await mesos.cluster.settle()
        assert await scheduler.states() == dict.fromkeys("ab", "TASK_KILLED")


@in_both_encodings
async def test_a_message_reaches_the_agent(protobuf):
    async with served(protobuf=protobuf) as mesos:
        with mesos.cluster.daemon.entrance.open_trusted("agent") as agent:
            await agent.call(RegisterAgents([Registration(AgentSpec("a", Resources.parse("cpus:1")))]))
            scheduler = await mesos.subscribe()
            await scheduler.call("MESSAGE", agent_id=value("unknown"), executor_id=value("e"), data="")
            await scheduler.call("MESSAGE", agent_id=value("a"), executor_id=value("e"), data="AP8=")
            assert await agent.receive() == [ExecutorMessage("a", scheduler.id, "e", b"\x00\xff")]


OLD = {"role": "eng", "reservation": {"principal": "p"}}
REFINED = {
    "reservations": [{"type": "DYNAMIC", "role": "eng", "principal": "p"}],
    "allocation_info": {"role": "eng"},
}


@pytest.mark.parametrize(
    ("info", "reserved"),
    [
        ({"role": "eng"}, OLD),
        ({"roles": ["eng"], "capabilities": capable("MULTI_ROLE", "RESERVATION_REFINEMENT")}, REFINED),
    ],
)
@in_both_encodings
async def test_reservations_and_volumes_in_both_formats(info, reserved, protobuf):
    disk = scalar("disk", 100, **reserved)
    volume = disk | {"disk": {"persistence": {"id": "v"}, "volume": {"container_path": "d", "mode": "RW"}}}
    async with served(protobuf=protobuf) as mesos:
        scheduler, first = await mesos.offered("cpus:1;disk:100", **info)
        assert first.get("allocation_info") == reserved.get("allocation_info")
        await scheduler.accept(
            first,
            {"type": "RESERVE", "reserve": {"resources": [scalar("disk", -1)]}},
            {"type": "RESERVE", "reserve": {"resources": [disk]}},
            {"type": "CREATE", "create": {"volumes": [volume]}},
        )
        await mesos.cluster.advance(1)
        [offer] = await scheduler.offers()
        assert offer["resources"][1:] == [volume]
        await scheduler.accept(
            offer,
            {"type": "DESTROY", "destroy": {"volumes": [volume]}},
            {"type": "UNRESERVE", "unreserve": {"resources": [disk]}},
        )
        await mesos.cluster.advance(1)
        [offer] = await scheduler.offers()
        assert offer["resources"] == first["resources"]


@in_both_encodings
async def test_update_framework_changes_roles_constraints_and_spelling(protobuf):
    async with served(protobuf=protobuf) as mesos:
        await mesos.cluster.add_agents(1, attributes={"rack": "a"})
        [wanted] = await mesos.cluster.add_agents(1, attributes={"rack": "b"})
        scheduler = await mesos.subscribe({"suppressed_roles": ["*"]})
        info = {"name": "f", "roles": ["eng"], "capabilities": capable("MULTI_ROLE")}
        rack = {"selector": {"attribute_name": "rack"}, "predicate": {"text_equals": value("b")}}
        constraints = {"role_constraints": {"eng": {"groups": [{"attribute_constraints": [rack]}]}}}
        identities = {"user": "root"}, {"principal": "other"}, {"checkpoint": True}
        for invalid in ({"role": "eng"}, {"roles": ["a//b"]}, {"id": value("other")}, *identities):
            assert (
                await scheduler.post("UPDATE_FRAMEWORK", framework_info=info | invalid)
            ).status_code == 400
        response = await scheduler.post(
            "UPDATE_FRAMEWORK", framework_info=info, offer_constraints=constraints
        )
        assert response.status_code == 200
        await mesos.cluster.advance(1)
        [offer] = await scheduler.offers()
        assert (offer["agent_id"], offer["allocation_info"]) == (value(wanted), {"role": "eng"})


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        ({"roles": ["eng"]}, "needs the MULTI_ROLE"),
        ({"role": "eng", "capabilities": capable("MULTI_ROLE")}, "not `role`"),
        ({"role": "two words"}, "invalid role name"),
        ({"failover_timeout": -1}, "failover_timeout"),
    ],
)
async def test_an_invalid_framework_gets_an_error_and_the_end_of_its_stream(info, cause):
    async with served() as mesos:
        [event] = await (await mesos.open_stream(subscribe_call(**info))).rest()
        assert cause in event["error"]["message"]
        assert (await mesos.get("/frameworks"))["frameworks"] == []


async def test_subscribing_again_takes_over_and_keeps_tasks():
    async with served() as mesos:
        old, offer = await mesos.offered()
        await old.accept(offer, launch(task("t")))
        await mesos.cluster.settle()
        await old.updates()
        new = await mesos.subscribe(id=value(old.id))
        assert (await old.rest())[-1] == {"type": "ERROR", "error": {"message": "Framework failed over"}}
        assert (await old.post("REVIVE")).status_code == 400
        await new.call("RECONCILE")
        assert await new.states() == {"t": "TASK_RUNNING"}


async def test_hanging_up_disconnects_until_the_failover_timeout_removes():
    async with served() as mesos:
        scheduler = await mesos.subscribe(id=value("never-seen"), failover_timeout="10")
        assert scheduler.id == "never-seen"
        await scheduler.response.aclose()
        assert (await mesos.until_disconnected(scheduler.id)).status_code == 403
        await mesos.cluster.advance(10)
        assert (await scheduler.post("REVIVE")).status_code == 400


async def test_teardown_ends_the_stream_and_retires_the_id():
    async with served() as mesos:
        scheduler = await mesos.subscribe()
        await scheduler.call("TEARDOWN")
        assert await scheduler.rest() == []
        [event] = await (await mesos.open_stream(subscribe_call(id=value(scheduler.id)))).rest()
        assert event["error"]["message"] == "Framework has been removed"


async def test_wrong_calls_get_their_status_and_leave_the_stream_alone():
    async with served() as mesos:
        scheduler, offer = await mesos.offered()
        other = await mesos.subscribe()
        ours, stream = {"framework_id": value(scheduler.id)}, {"Mesos-Stream-Id": scheduler.stream_id}

        def accept(operation):
            return {
                "type": "ACCEPT",
                "accept": {"offer_ids": [offer["id"]], "operations": [operation]},
                **ours,
            }

        for call, headers, status, cause in [
            ({"type": "TEARDOWN", **ours}, {}, 400, "needs the header"),
            ({"type": "TEARDOWN", **ours}, {"Mesos-Stream-Id": other.stream_id}, 400, "is not that of"),
            ({"type": "TEARDOWN", "framework_id": value("who")}, stream, 400, "'who'"),
            ({"type": "TEARDOWN"}, stream, 400, "framework_id is missing"),
            ({"type": "KILL", **ours}, stream, 400, "kill is missing"),
            ({"type": "DANCE", **ours}, stream, 400, "unknown scheduler call"),
            (accept(launch({"name": "nameless"})), stream, 400, "task_infos[0].task_id is missing"),
            (accept({"type": "GROW_VOLUME"}), stream, 501, "does not serve the operation GROW_VOLUME"),
            (subscribe_call(), stream, 400, "must not carry"),
            (subscribe_call(), {"Accept": "text/html, application/json;q=0"}, 406, "is not served"),
            (subscribe_call(), {"Content-Type": "application/xml"}, 415, "is not served"),
        ]:
            response = await mesos.http.post(SCHEDULER, json=call, headers=headers)
            assert (response.status_code, cause in response.text) == (status, True), response.text
        assert (await mesos.http.get(SCHEDULER)).status_code == 405
        await scheduler.accept(offer, launch(task("t")))
        await mesos.cluster.settle()
        assert await scheduler.states() == {"t": "TASK_RUNNING"}


async def test_a_large_cycle_arrives_whole_in_several_events():
    async with served() as mesos:
        agents = await mesos.cluster.add_agents(1200)
        scheduler = await mesos.subscribe()
        await mesos.cluster.settle()
        events = await scheduler.events("OFFERS")
        assert len(events) > 1
        assert sorted(offer["agent_id"]["value"] for event in events for offer in event["offers"]) == sorted(
            agents
        )


@in_both_encodings
async def test_an_operation_with_an_id_gets_feedback_until_it_is_acknowledged(protobuf):
    def reserve(name, cpus):
        return {"type": "RESERVE", "id": value(name), "reserve": {"resources": [scalar("cpus", cpus, **OLD)]}}

    async def feedback():
        statuses = [event["status"] for event in await scheduler.events("UPDATE_OPERATION_STATUS")]
        return {status["operation_id"]["value"]: status for status in statuses}

    async with served(protobuf=protobuf) as mesos:
        scheduler, offer = await mesos.offered(role="eng")
        await scheduler.accept(offer, reserve("good", 1), reserve("greedy", 9), reserve("unreadable", -1))
        told = await feedback()
        good = told.pop("good")
        assert good["state"] == "OPERATION_FINISHED"
        assert (good["agent_id"], good["converted_resources"]) == (
            offer["agent_id"],
            [scalar("cpus", 1, **OLD)],
        )
        assert [(each["state"], "uuid" in each) for each in told.values()] == [("OPERATION_ERROR", False)] * 2

        await mesos.cluster.advance(10)
        assert await feedback() == {"good": good}
        await scheduler.call(
            "ACKNOWLEDGE_OPERATION_STATUS", operation_id=value("good"), uuid=good["uuid"]["value"]
        )
        await mesos.cluster.advance(60)
        assert await feedback() == {}
        await scheduler.call("RECONCILE_OPERATIONS", operations=[{"operation_id": value("never")}])
        assert (await feedback())["never"]["state"] == "OPERATION_UNKNOWN"


async def test_each_http_chunk_is_one_record():
    async with served() as mesos:
        await mesos.cluster.add_agents(700)
        stream, parser = await mesos.connect(), h11.Connection(h11.CLIENT)
        await stream.send_all(raw_post(SCHEDULER, subscribe_call()))
        offers, chunk = 0, b""
        while offers < 700:
            event = parser.next_event()
            if event is h11.NEED_DATA:
                parser.receive_data(await stream.receive_some())
            elif isinstance(event, h11.Response):
                await mesos.cluster.settle()
            else:
                chunk += event.data
                if event.chunk_end:
                    (length, text), chunk = chunk.split(b"\n"), b""
                    assert int(length) == len(text)
                    offers += len(json.loads(text).get("offers", {"offers": []})["offers"])


async def test_agents_and_tasks_have_addresses():
    cpu = Resources.parse("cpus:1;mem:64")
    async with served() as mesos:
        await mesos.cluster.register([AgentSpec("real", cpu, address="10.1.2.3"), AgentSpec("made-up", cpu)])
        scheduler = await mesos.subscribe()
        await mesos.cluster.settle()
        offers = {offer["hostname"]: offer for offer in await scheduler.offers()}
        ips = {name: offer["url"]["address"]["ip"] for name, offer in offers.items()}
        assert ips["real"] == "10.1.2.3" and ip_address(ips["made-up"]).is_reserved
        pids = {agent["id"]: agent["pid"] for agent in (await mesos.get("/slaves"))["slaves"]}
        assert pids == {name: f"slave(1)@{ip}:5051" for name, ip in ips.items()}

        for name, offer in offers.items():
            await scheduler.accept(offer, launch(task(name)))
        await mesos.cluster.settle()
        told = {status["task_id"]["value"]: status for status in await scheduler.updates()}
        listed = {
            each["id"]: each["statuses"][0] for each in (await mesos.http.post("/tasks")).json()["tasks"]
        }
        for name, ip in ips.items():
            for status in (told[name], listed[name]):
                assert status["container_status"]["network_infos"][0]["ip_addresses"][0]["ip_address"] == ip


async def test_no_enum_value_reaches_a_parser_that_may_not_know_it():
    async with served() as mesos:
        mesos.http.headers["User-Agent"] = "Go-http-client/1.1"
        scheduler, offer = await mesos.offered(capabilities=capable("GPU_RESOURCES", "HOME_MADE"))
        assert scheduler.subscribed["master_info"]["capabilities"] == capable("AGENT_UPDATE")
        [framework] = (await mesos.ask("GET_FRAMEWORKS"))["frameworks"]
        assert framework["framework_info"]["capabilities"] == capable("GPU_RESOURCES")

        await scheduler.accept(offer, launch(task("odd", "serve"), task("drained", "serve")))
        await mesos.cluster.settle()
        await scheduler.updates()
        await mesos.fault("fail_task", task_id="odd", reason="cosmic_rays")
        await mesos.change("DRAIN_AGENT", agent_id=offer["agent_id"])
        await mesos.cluster.settle()
        odd, drained = await scheduler.updates()
        assert "reason" not in odd | drained
        assert "cosmic_rays" in odd["message"] and "agent_draining" in drained["message"]


@pytest.mark.parametrize(("asked", "state"), [([], "TASK_RUNNING"), (["TASK_KILLING_STATE"], "TASK_KILLING")])
async def test_only_a_framework_that_asked_hears_of_killing(asked, state):
    async with served() as mesos:
        with mesos.cluster.daemon.entrance.open_trusted("agent") as agent:
            await agent.call(RegisterAgents([Registration(AgentSpec("a", Resources.parse("cpus:1;mem:64")))]))
            scheduler = await mesos.subscribe(capabilities=capable(*asked))
            await mesos.cluster.settle()
            await scheduler.accept((await scheduler.offers())[0], launch(task("t")))
            await agent.call(ReportTasks([TaskReport("a", scheduler.id, "t", "killing")]))
            assert set((await scheduler.states()).values()) <= {state}
            await scheduler.call("RECONCILE")
            assert await scheduler.states() == {"t": state}
