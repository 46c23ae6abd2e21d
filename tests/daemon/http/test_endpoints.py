import json

import trio

from support.mesos import launch, scalar, served, task


async def test_paths_match_by_prefix_with_or_without_master_and_a_slash():
    async with served() as mesos:
        assert (await mesos.http.get("/master/health")).status_code == 200
        assert (await mesos.get("/version"))["version"] == "1.11.0"
        for path in ("/frameworks", "/master/frameworks/", "/frameworks/anything"):
            assert (await mesos.get(path))["frameworks"] == []
        for path in ("/api/v1/", "/api/v1/operator", "/master/api/v1"):
            response = await mesos.http.post(path, json={"type": "GET_HEALTH"})
            assert response.json()["get_health"] == {"healthy": True}


async def test_state_and_its_parts():
    async with served() as mesos:
        scheduler, offer = await mesos.offered(
            "cpus:4;mem:4096;ports:[1-2,5-6]", name="<script>é", role="eng"
        )
        await scheduler.accept(offer, launch(task("long"), task("short", "sleep 0.5")))
        await mesos.cluster.advance(1)
        state = await mesos.get("/state")
        [agent], [framework] = state["slaves"], state["frameworks"]
        assert state["activated_slaves"] == 1
        assert agent["resources"] == {"cpus": 4, "mem": 4096, "disk": 0, "gpus": 0, "ports": "[1-2, 5-6]"}
        assert (agent["used_resources"]["cpus"], agent["offered_resources"]["cpus"]) == (1, 3)
        assert (framework["name"], framework["role"], framework["active"]) == ("<script>é", "eng", True)
        assert [each["slave_id"] for each in framework["offers"]] == [agent["id"]]
        [long], [short] = framework["tasks"], framework["completed_tasks"]
        assert (long["id"], short["statuses"]) == ("long", [{"state": "TASK_FINISHED", "timestamp": 0.5}])

        assert (await mesos.get("/frameworks"))["frameworks"] == [framework]
        assert (await mesos.get("/frameworks?framework_id=other"))["frameworks"] == []
        [in_full] = (await mesos.get(f"/slaves?slave_id={agent['id']}"))["slaves"]
        assert in_full.items() > agent.items()
        assert (await mesos.get("/slaves?slave_id=other"))["slaves"] == []
        [role] = [role for role in (await mesos.get("/roles"))["roles"] if role["name"] == "eng"]
        assert (role["allocated"]["cpus"], role["resources"]["cpus"], role["frameworks"]) == (
            1,
            4,
            [scheduler.id],
        )


async def test_tasks_are_ordered_and_paged():
    names = [f"t{number}" for number in range(2100)]
    async with served() as mesos:
        scheduler, offer = await mesos.offered("cpus:2100;mem:1000000")
        tasks = [task(name, "sleep 1" if number % 7 else "serve") for number, name in enumerate(names)]
        await scheduler.accept(offer, launch(*tasks))

        async def listed(query):
            return [each["id"] for each in (await mesos.get(f"/tasks?{query}"))["tasks"]]

        assert await listed("order=asc&limit=-1") == names
        await mesos.cluster.advance(1)
        assert await listed("order=asc&limit=-1") == names
        assert await listed("") == names[::-1][:100]
        assert await listed("order=asc&offset=3&limit=2") == ["t3", "t4"]
        assert await listed(f"framework_id={scheduler.id}&task_id=t9") == ["t9"]
        assert (await mesos.http.get("/tasks?limit=many")).status_code == 400


async def test_a_large_state_is_streamed_and_lets_others_in_between_its_pages():
    async with served() as mesos:
        agents = await mesos.cluster.add_agents(3000)
        answered = 0

        async def keep_asking():
            nonlocal answered
            while True:
                await mesos.cluster.settle()
                answered += 1

        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_asking)
            response = await mesos.http.get("/state")
            nursery.cancel_scope.cancel()
        assert response.headers["Transfer-Encoding"] == "chunked"
        assert [agent["id"] for agent in response.json()["slaves"]] == sorted(agents)
        assert answered >= 5


async def test_the_summary_counts_tasks_by_agent_and_framework():
    async with served() as mesos:
        scheduler, offer = await mesos.offered()
        await scheduler.accept(offer, launch(task("a"), task("b"), task("short", "sleep 0.5")))
        await mesos.cluster.advance(1)
        summary = await mesos.get("/master/state-summary")
        [agent], [framework] = summary["slaves"], summary["frameworks"]
        assert (agent["framework_ids"], framework["slave_ids"]) == ([scheduler.id], [agent["id"]])
        for each in (agent, framework):
            assert [each[f"TASK_{state}"] for state in ("RUNNING", "FINISHED", "UNREACHABLE")] == [2, 1, 0]
            assert each["used_resources"]["cpus"] == 2


async def test_quota_and_weights_are_set_and_read_as_curl_does_it():
    async def send(method, path, body=None):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return (await mesos.http.request(method, path, content=json.dumps(body), headers=form)).status_code

    async with served() as mesos:
        quota = {"role": "eng/web", "guarantee": [scalar("cpus", 2)]}
        assert await send("POST", "/quota", quota | {"role": "eng"}) == 409
        for role in ("eng", "eng/web"):
            assert await send("POST", "/quota", quota | {"role": role, "force": True}) == 200
        assert (await mesos.get("/quota"))["infos"][1] == quota
        assert await send("DELETE", "/master/quota/eng/web") == 200
        assert [each["role"] for each in (await mesos.get("/quota"))["infos"]] == ["eng"]

        weights = [{"role": "eng", "weight": 2.5}]
        assert await send("PUT", "/weights", weights) == 200
        assert await send("PUT", "/weights", [{"role": "eng", "weight": 0}]) == 400
        assert await send("POST", "/weights", weights) == 405
        assert await mesos.get("/weights") == weights
