from support.mesos import in_both_encodings, launch, scalar, served, task, value

RESERVED = {"reservations": [{"type": "DYNAMIC", "role": "eng"}]}


async def test_health_version_master_and_metrics():
    async with served() as mesos:
        assert await mesos.ask("GET_HEALTH") == {"healthy": True}
        assert (await mesos.ask("GET_VERSION"))["version_info"]["version"] == "1.11.0"
        assert (await mesos.ask("GET_MASTER"))["master_info"]["ip"] == 0x0100007F
        assert {"name": "master/elected", "value": 1} in (await mesos.ask("GET_METRICS"))["metrics"]


async def test_state_holds_agents_frameworks_offers_and_tasks():
    async with served() as mesos:
        scheduler, offer = await mesos.offered(role="eng", labels={"labels": [{"key": "k", "value": "v"}]})
        await scheduler.accept(offer, launch(task("long"), task("short", "sleep 0.5")))
        await mesos.cluster.advance(1)
        state = await mesos.ask("GET_STATE")
        for part in ("agents", "frameworks", "tasks", "executors"):
            assert state[f"get_{part}"] == await mesos.ask(f"GET_{part.upper()}")

        [agent], [framework] = state["get_agents"]["agents"], state["get_frameworks"]["frameworks"]
        assert (agent["agent_info"]["id"], agent["active"]) == (offer["agent_id"], True)
        assert agent["allocated_resources"] == [scalar("cpus", 1, role="*"), scalar("mem", 64, role="*")]
        info = framework["framework_info"]
        assert (info["id"], info["user"], info["role"]) == (value(scheduler.id), "u", "eng")
        assert info["labels"] == {"labels": [{"key": "k", "value": "v"}]}
        assert [each["id"] for each in framework["offers"]] == [
            each["id"] for each in await scheduler.offers()
        ]
        [long], [short] = state["get_tasks"]["tasks"], state["get_tasks"]["completed_tasks"]
        assert (long["state"], short["state"]) == ("TASK_RUNNING", "TASK_FINISHED")
        [role] = [role for role in (await mesos.ask("GET_ROLES"))["roles"] if role["name"] == "eng"]
        assert role["frameworks"] == [value(scheduler.id)]
        assert scalar("cpus", 4) in role["resources"]


async def test_a_weight_is_read_back_and_rescinds_offers():
    async with served() as mesos:
        scheduler, offer = await mesos.offered(role="eng")
        await mesos.change("UPDATE_WEIGHTS", weight_infos={"role": "eng", "weight": "2.5"})
        assert await scheduler.events("RESCIND") == [{"offer_id": offer["id"]}]
        for weight in (0, "inf", "nan"):
            infos = [{"role": "ops", "weight": 3}, {"role": "eng", "weight": weight}]
            await mesos.change("UPDATE_WEIGHTS", 400, weight_infos=infos)
        assert await mesos.ask("GET_WEIGHTS") == {"weight_infos": [{"role": "eng", "weight": 2.5}]}


async def test_quota_in_the_new_calls_and_the_old():
    async with served() as mesos:
        await mesos.cluster.add_agents(1)
        config = {"role": "eng", "guarantees": {"cpus": value(8)}, "limits": {"cpus": value(9)}}
        await mesos.change("UPDATE_QUOTA", 400, quota_configs=[config])
        await mesos.change("UPDATE_QUOTA", quota_configs=[config], force=True)
        assert (await mesos.ask("GET_QUOTA"))["status"] == {
            "infos": [{"role": "eng", "guarantee": [scalar("cpus", 8)]}],
            "configs": [config],
        }
        await mesos.change("REMOVE_QUOTA", role="eng")
        await mesos.change(
            "SET_QUOTA", 400, quota_request={"role": "ops", "guarantee": [scalar("cpus", 1)] * 2}
        )
        guarantee = [scalar("cpus", 2), scalar("gpus", 0)]
        await mesos.change("SET_QUOTA", quota_request={"role": "ops", "guarantee": guarantee})
        [config] = (await mesos.ask("GET_QUOTA"))["status"]["configs"]
        assert (config["guarantees"]["cpus"], config["limits"]) == (
            value(2),
            {"cpus": value(2), "gpus": value(0)},
        )


async def test_reservations_and_volumes():
    disk = scalar("disk", 10, **RESERVED)
    volume = disk | {"disk": {"persistence": {"id": "v"}, "volume": {"container_path": "d", "mode": "RW"}}}
    async with served() as mesos:
        [agent_id] = await mesos.cluster.add_agents(1, "cpus:1;disk:100")
        on = {"agent_id": value(agent_id)}
        await mesos.change("RESERVE_RESOURCES", 400, agent_id=value("unknown"), resources=[disk])
        await mesos.change("RESERVE_RESOURCES", 409, **on, resources=[scalar("disk", 101, **RESERVED)])
        await mesos.change("RESERVE_RESOURCES", 501, **on, resources=[disk], source=[disk])
        await mesos.change("RESERVE_RESOURCES", 202, **on, resources=[disk])
        await mesos.change("CREATE_VOLUMES", 202, **on, volumes=[volume])
        [agent] = (await mesos.get("/slaves"))["slaves"]
        assert agent["reserved_resources_full"] == {"eng": [volume | {"role": "eng", "reservation": {}}]}
        assert (agent["reserved_resources"]["eng"]["disk"], agent["unreserved_resources"]["disk"]) == (10, 90)
        await mesos.change("DESTROY_VOLUMES", 202, **on, volumes=[volume])
        await mesos.change("UNRESERVE_RESOURCES", 202, **on, resources=[disk])
        [agent] = (await mesos.ask("GET_AGENTS"))["agents"]
        assert agent["total_resources"] == [scalar("cpus", 1, role="*"), scalar("disk", 100, role="*")]


async def test_maintenance_from_inverse_offer_to_a_machine_coming_back():
    async with served() as mesos:
        scheduler, offer = await mesos.offered()
        await scheduler.accept(offer, launch(task("t", "serve")))
        machine = {"hostname": offer["hostname"]}
        window = {"start": {"nanoseconds": 1443830400000000000}, "duration": {"nanoseconds": 3600000000000}}
        schedule = {"windows": [{"machine_ids": [machine], "unavailability": window}]}
        await mesos.change("START_MAINTENANCE", 400, machines=[machine])
        await mesos.change("UPDATE_MAINTENANCE_SCHEDULE", schedule=schedule)
        assert await mesos.ask("GET_MAINTENANCE_SCHEDULE") == {"schedule": schedule}

        for answer in ("DECLINE", "ACCEPT"):
            await mesos.cluster.advance(1)
            [[inverse]] = [event["inverse_offers"] for event in await scheduler.events("INVERSE_OFFERS")]
            assert (inverse["agent_id"], inverse["unavailability"]) == (offer["agent_id"], window)
            filters = {"refuse_seconds": 0}
            await scheduler.call(
                f"{answer}_INVERSE_OFFERS", inverse_offer_ids=[inverse["id"]], filters=filters
            )
            [draining] = (await mesos.ask("GET_MAINTENANCE_STATUS"))["status"]["draining_machines"]
            assert [status["status"] for status in draining["statuses"]] == [answer]

        await mesos.cluster.advance(1)
        await mesos.change("START_MAINTENANCE", machines=[machine])
        kinds = {event["type"] for event in await scheduler.events()}
        assert kinds >= {"RESCIND", "RESCIND_INVERSE_OFFER", "UPDATE", "FAILURE"}
        status = await mesos.ask("GET_MAINTENANCE_STATUS")
        assert status == {"status": {"draining_machines": [], "down_machines": [machine]}}
        await mesos.change("STOP_MAINTENANCE", machines=[machine])
        assert await mesos.ask("GET_MAINTENANCE_SCHEDULE") == {"schedule": {"windows": []}}


async def test_deactivate_drain_reactivate_and_mark_gone():
    async with served() as mesos:
        scheduler, offer = await mesos.offered()
        await scheduler.accept(offer, launch(task("t", "serve")))
        await mesos.cluster.settle()
        await scheduler.updates()

        async def after(call):
            await mesos.change(call, agent_id=offer["agent_id"])
            await mesos.cluster.settle()
            agents = (await mesos.ask("GET_AGENTS"))["agents"]
            return [(agent["active"], agent.get("drain_info", {}).get("state")) for agent in agents]

        assert await after("DEACTIVATE_AGENT") == [(False, None)]
        assert await after("DRAIN_AGENT") == [(False, "DRAINED")]
        [update] = await scheduler.updates()
        assert (update["state"], update["reason"]) == ("TASK_KILLED", "REASON_AGENT_DRAINING")
        assert await after("REACTIVATE_AGENT") == [(True, None)]
        assert await after("MARK_AGENT_GONE") == []
        await mesos.change("MARK_AGENT_GONE", 404, agent_id=value("unknown"))


async def test_teardown_tells_the_framework():
    async with served() as mesos:
        scheduler = await mesos.subscribe()
        await mesos.change("TEARDOWN", framework_id=value(scheduler.id))
        assert await scheduler.rest() == [
            {"type": "ERROR", "error": {"message": "Framework has been removed"}}
        ]
        await mesos.change("TEARDOWN", 400, framework_id=value(scheduler.id))


async def test_what_is_not_served_says_so():
    async with served() as mesos:
        assert (
            await mesos.change("GET_FLAGS", 501) == "Apportion does not serve the operator call GET_FLAGS\n"
        )
        assert await mesos.change("DANCE", 400) == "unknown operator call 'DANCE'\n"
        response = await mesos.http.get("/flags")
        assert (response.status_code, response.text) == (404, "'/flags' is not served\n")
        response = await mesos.http.get("/api/v1")
        assert (response.status_code, response.headers["Allow"]) == (405, "POST")
        response = await mesos.http.post(
            "/api/v1", json={"type": "GET_HEALTH"}, headers={"Accept": "text/xml"}
        )
        assert response.status_code == 406


@in_both_encodings
async def test_a_subscriber_gets_the_state_and_then_each_change(protobuf):
    async with served(protobuf=protobuf) as mesos:
        await mesos.cluster.add_agents(300, "cpus:0.001", attributes={"rack": "é"})
        changes = await mesos.watch()
        subscribed = await changes.until("SUBSCRIBED")
        assert len(subscribed["get_state"]["get_agents"]["agents"]) == 300
        assert await changes.next() == {"type": "HEARTBEAT"}

        scheduler, offer = await mesos.offered()
        await scheduler.accept(offer, launch(task("t")))
        await mesos.cluster.settle()
        await scheduler.post("UPDATE_FRAMEWORK", framework_info={"name": "renamed"})
        await scheduler.call("TEARDOWN")
        await mesos.change("MARK_AGENT_GONE", agent_id=offer["agent_id"])
        assert (await changes.until("AGENT_ADDED"))["agent"]["agent_info"]["id"] == offer["agent_id"]
        assert (await changes.until("FRAMEWORK_ADDED"))["framework"]["framework_info"]["name"] == "f"
        assert (await changes.until("TASK_ADDED"))["task"]["state"] == "TASK_STAGING"
        assert (await changes.until("TASK_UPDATED"))["status"]["state"] == "TASK_RUNNING"
        assert (await changes.until("FRAMEWORK_UPDATED"))["framework"]["framework_info"]["name"] == "renamed"
        assert (await changes.until("FRAMEWORK_REMOVED"))["framework_info"]["id"] == value(scheduler.id)
        assert await changes.until("AGENT_REMOVED") == {"agent_id": offer["agent_id"]}
