import json

import pytest
import structlog
import trio

from apportion.agents import ServiceFramework
from apportion.allocator.cli.common.options import read_duration
from apportion.allocator.cli.main import build_app
from apportion.proto import Refusal, Resources
from apportion.proto.errors import printable
from apportion.proto.messages.operations import Reserve
from apportion.proto.resources.kinds import Kind, Reservation

pytestmark = pytest.mark.cluster(wire_port=0)


@pytest.fixture
async def apportion(cluster, capfd):
    """Runs a command in a thread, which is much quicker than a process, and returns its lines."""

    async def run(*arguments):
        command = [*arguments, "--master", cluster.daemon.wire]
        await trio.to_thread.run_sync(lambda: build_app(command[:1])(command, result_action="return_value"))
        printed, run.warned = capfd.readouterr()
        return json.loads(printed) if "--json" in arguments else printed.splitlines()

    await cluster.add_agents(4, "cpus:4;mem:4096")
    return run


async def test_roles_and_frameworks(cluster, apportion):
    assert await apportion("frameworks") == ["No framework is subscribed."]
    service = await cluster.simulate(
        ServiceFramework("[b]web", "eng/web", tasks=4, resources="cpus:1;mem:384")
    )
    await cluster.settle()
    await cluster.client.set_quota("eng-x", limits="gpus:0")
    assert await apportion("roles") == [
        "ROLE       WEIGHT  SHARE    FAIR  DESERVED  FRAMEWORKS  USED                 LIMIT",
        "eng             1  25.0%  100.0%     25.0%           0  cpus 4, mem 1.5 GiB  -",
        "  eng/web       1  25.0%  100.0%     25.0%           1  cpus 4, mem 1.5 GiB  -",
        "eng-x           1   0.0%    0.0%      0.0%           0  -                    gpus 0",
    ]
    assert {role["role"]: role["share"] for role in await apportion("roles", "--json")}["eng"] == 0.25
    row = (await apportion("frameworks"))[1]
    assert row.split()[:7] == [service.id, "[b]web", "eng/web", "suppressed", "25.0%", "4", "0"]
    assert [view["tasks"] for view in await apportion("frameworks", "--json")] == [4]


async def test_weight(apportion):
    assert await apportion("weight") == ["Every role has the weight 1."]
    assert await apportion("weight", "eng", "2.5") == ["ROLE  WEIGHT", "eng      2.5"]
    with pytest.raises(Refusal, match="weight"):
        await apportion("weight", "eng", "-1")
    assert await apportion("weight", "--json") == {"eng": 2.5}
    assert await apportion("weight", "ops", "--json") == {"ops": 1}


async def test_quota_keeps_the_half_that_is_not_given(apportion):
    await apportion("quota", "eng", "--guarantee", "cpus:2;mem:512")
    assert await apportion("quota", "eng", "--limit", "cpus:8;gpus:0") == [
        "ROLE  GUARANTEE            LIMIT           CONSUMED",
        "eng   cpus 2, mem 512 MiB  cpus 8, gpus 0  -",
    ]
    with pytest.raises(Refusal):
        await apportion("quota", "ops", "--guarantee", "cpus:100")
    (forced,) = await apportion("quota", "ops", "--guarantee", "cpus:100", "--force", "--json")
    assert forced["guarantees"] == {"cpus": 100}
    assert await apportion("quota", "eng", "--remove") == ["eng has no quota."]
    assert [quota["role"] for quota in await apportion("quota", "--json")] == ["ops"]


async def test_a_quota_on_what_no_agent_has_gets_a_warning(apportion):
    await apportion("quota", "eng", "--limit", "cpus:8;gpus:0")
    assert apportion.warned == ""
    await apportion("quota", "eng", "--limit", "cpu:8")
    assert apportion.warned.splitlines() == [
        "warning: no agent has cpu; the cluster has cpus, mem",
        "warning: this drops the limit of eng on cpus, which was 8",
        "warning: this drops the limit of eng on gpus, which was 0",
    ]


async def test_quota_shows_the_tightest_limits_that_a_role_inherits(apportion):
    await apportion("quota", "eng", "--limit", "cpus:8;mem:2048")
    await apportion("quota", "eng/web", "--limit", "cpus:6")
    assert await apportion("quota", "eng/web/canary") == [
        "ROLE            GUARANTEE  LIMIT  CONSUMED  INHERITED",
        "eng/web/canary  -          -      -         cpus 6 (from eng/web), mem 2 GiB (from eng)",
    ]
    listed = {each["role"]: each["inherited_limits"] for each in await apportion("quota", "--json")}
    assert listed["eng"] == {}
    assert listed["eng/web"]["cpus"] == {"role": "eng", "limit": 8, "consumed": 0}


async def test_a_principal_needs_its_secret(apportion, monkeypatch):
    monkeypatch.delenv("APPORTION_SECRET", raising=False)
    with pytest.raises(Refusal, match="--secret-file or APPORTION_SECRET"):
        await apportion("roles", "--principal", "admin")


async def test_clock(apportion):
    assert (await apportion("clock", "advance", "1.5h", "--json"))["now"] == 5400
    await apportion("clock", "advance")
    expected = ["The manual clock stands at 5401 s. The allocation interval is 1 s."]
    assert await apportion("clock", "settle") == await apportion("clock") == expected
    with pytest.raises(Refusal, match="is not a duration"):
        await apportion("clock", "advance", "soon")


def test_names_cannot_steer_the_terminal():
    assert printable("é\x1b[2J\n\u202e") == r"é\x1b[2J\n\u202e"


@pytest.fixture
async def web(cluster, apportion):
    """A framework with a task on each agent."""
    service = await cluster.simulate(ServiceFramework("web", "eng", tasks=4, resources="cpus:3;mem:512"))
    await cluster.settle()
    return service


async def test_nodes_are_listed_and_described_with_what_runs_there(cluster, apportion, web):
    await cluster.add_agents(1, "cpus:1;gpus:2", prefix="gpu", labels={"zone": "a\x1b"})
    listed = await apportion("nodes")
    assert listed[0].split() == ["NAME", "STATUS", "TASKS", "CPUS", "MEM", "GPUS", "AGE"]
    assert listed[1].split() == ["agent-00000", "ready", "1", "3/4", "0.5/4", "GiB", "-", "0s"]
    (gpu,) = [node["name"] for node in await apportion("nodes", "-l", "zone,zone!=b", "--json")]
    assert len(await apportion("nodes", "-l", "!zone", "--json")) == 4
    assert r"Labels:      zone=a\x1b" in await apportion("describe", f"node/{gpu}")

    (task,) = await apportion("tasks", "--node", "agent-00001", "--json")
    described = await apportion("describe", "node", "agent-00001")
    assert ["cpus", "4", "3", "0", "1"] in map(str.split, described)
    assert described[-1].split()[:2] == [task["spec"]["task_id"], web.id]
    assert (await apportion("describe", "agent-00001", "--json"))[0]["running"] == [task]
    with pytest.raises(Refusal, match="there is no node 'agent-9'"):
        await apportion("describe", "node", "agent-9")


async def test_offers(cluster, apportion):
    assert await apportion("offers") == ["No offer is outstanding."]
    idle = await cluster.add_framework("idle", roles="ops")
    await cluster.settle()
    assert len(await apportion("offers", "--framework", "idle", "--json")) == 4
    _, row = await apportion("offers", "--node", "agent-00002")
    assert row.split()[1:] == [idle.id, "ops", "agent-00002", "0s", "cpus:4;mem:4096"]
    assert await apportion("offers", "--role", "eng", "--json") == []


async def test_kill_and_teardown(cluster, apportion, web):
    task_id = (await apportion("tasks", "--framework", "web", "--json"))[0]["spec"]["task_id"]
    assert await apportion("kill", task_id) == [f"task/{task_id} killed"]
    await cluster.settle()
    states = {task["spec"]["task_id"]: task["state"] for task in await apportion("tasks", "-a", "--json")}
    assert states[task_id] == "killed"
    with pytest.raises(Refusal, match="no job, pod or task"):
        await apportion("kill", "nothing")

    assert await apportion("teardown", "web") == [f"framework/{web.id} torn down"]
    assert await apportion("tasks") == ["No task is running."]
    with pytest.raises(Refusal, match="there is no framework 'web'"):
        await apportion("teardown", "web")


async def test_cordon_drain_and_remove(cluster, apportion, web):
    async def statuses():
        return [(node["status"], node["tasks"]) for node in await apportion("nodes", "--json")]

    with pytest.raises(Refusal, match="there is no node 'typo'"):
        await apportion("cordon", "agent-00003", "typo")
    assert await apportion("cordon", "agent-00000") == ["node/agent-00000 cordoned"]
    assert await apportion("drain", "agent-00001", "--no-wait", "--json") == {"draining": ["agent-00001"]}
    await cluster.settle()
    assert await apportion("drain", "agent-00001") == ["node/agent-00001 drained"]
    assert await statuses() == [("ready,cordoned", 1), ("ready,drained", 0), ("ready", 1), ("ready", 1)]

    with pytest.raises(Refusal, match="drain it first"):
        await apportion("remove", "agent-00000")
    assert await apportion("remove", "node", "agent-00001") == ["node/agent-00001 removed"]
    await apportion("uncordon", "agent-00000")
    assert await statuses() == [("ready", 1)] * 3


async def test_maintenance(cluster, apportion):
    async def maintenance(*arguments):
        return await apportion("maintenance", *arguments)

    assert await maintenance() == ["No maintenance is scheduled."]
    await maintenance("schedule", "agent-00000", "agent-00001", "--start", "2h", "--duration", "1h30m")
    await maintenance("schedule", "agent-00001", "elsewhere", "--start", "2030-06-01T22:00Z")
    assert apportion.warned == "warning: no node has the host name elsewhere\n"
    await maintenance("cancel", "elsewhere")
    assert await maintenance("start", "agent-00000") == ["machine/agent-00000 down"]
    assert [" ".join(row.split()) for row in (await maintenance("list"))[1:]] == [
        "agent-00000 down from 1970-01-01 02:00 UTC (in 2h), for 90m -",
        "agent-00001 scheduled from 2030-06-01 22:00 UTC (in 22066d), indefinitely -",
    ]
    assert len(await apportion("nodes", "--json")) == 3
    await maintenance("stop", "agent-00000")
    assert (await maintenance("--json"))["down"] == []


async def test_reserve_and_unreserve(cluster, apportion):
    async def change(command, *resources):
        (line,) = await apportion(command, "agent-00000", *resources, "--role", "eng")
        return line.removeprefix("node/agent-00000 has ").removesuffix(" reserved for eng")

    by_another = Resources.of([(Kind("cpus", reservations=(Reservation("eng", True, "another"),)), 1000)])
    await cluster.client.operate("agent-00000", Reserve(by_another))
    assert await change("reserve", "cpus:2;mem:512") == "cpus:3;mem:512"
    with pytest.raises(Refusal, match="can be unreserved for role 'eng'"):
        await change("unreserve", "cpus:4")
    assert await change("unreserve", "cpus:2.5") == "cpus:0.5;mem:512"
    assert await change("unreserve") == "nothing"
    with pytest.raises(Refusal, match="does not have"):
        await change("reserve", "gpus:1")


async def test_each_change_is_logged_with_who_made_it(apportion):
    with structlog.testing.capture_logs() as logged:
        await apportion("cordon", "agent-00000")
    assert [entry["agent_id"] for entry in logged if "principal" in entry and "peer" in entry] == [
        "agent-00000"
    ]


def test_durations():
    typed = {"90": 90, "1.5H": 5400, "1h 30m": 5400, "1:30:00": 5400, "2-00:00:01": 172_801, "1e3": 1000}
    assert {text: read_duration(text) for text in typed} == typed
    for text in ("", "-1", "nan", "5:00", "1h30"):
        with pytest.raises(Refusal, match="is not a duration"):
            read_duration(text)
