import json

import pytest
import trio

from apportion.agents import ServiceFramework
from apportion.allocator.cli.main import build_app
from apportion.proto import Refusal
from apportion.proto.errors import printable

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
        "ROLE       WEIGHT  SHARE    FAIR  FRAMEWORKS  USED                 LIMIT",
        "eng             1  25.0%  100.0%           0  cpus 4, mem 1.5 GiB  -",
        "  eng/web       1  25.0%  100.0%           1  cpus 4, mem 1.5 GiB  -",
        "eng-x           1   0.0%    0.0%           0  -                    gpus 0",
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
