import subprocess
import sys

import pytest

from apportion.allocator.testing import paused_cluster
from apportion.proto import Refusal, Resources
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.operations import Launch
from apportion.proto.messages.tasks import TaskSpec


async def test_a_few_lines_start_a_cluster_and_get_offers(cluster):
    ids = await cluster.add_agents(2, "cpus:4;mem:1024") + await cluster.add_agents(1, "cpus:4;mem:1024")
    web = await cluster.add_framework("web")
    assert web.offers == []
    assert await cluster.advance(1) == 1
    assert sorted(offer.agent.id for offer in web.offers) == ids
    assert web.offers[0].resources == Resources.parse("cpus:4;mem:1024")


@pytest.mark.cluster(allocation_interval=10, weights={"big": 3})
async def test_the_marker_gives_settings(cluster):
    big, small = await cluster.add_framework(roles="big"), await cluster.add_framework(roles="small")
    await cluster.add_agents(8)
    await cluster.settle()
    assert (len(big.offers), len(small.offers)) == (6, 2)
    assert (await cluster.client.clock()).allocation_interval == 10


async def test_a_second_client_disconnects_with_its_block(cluster):
    async with cluster.connect() as client:
        await client.subscribe(failover_timeout=5)
    await cluster.advance(4)
    assert [view.connected for view in await cluster.client.frameworks()] == [False]


async def test_errors_come_out_of_the_block_unwrapped():
    with pytest.raises(Refusal, match="invalid role name"):
        async with paused_cluster() as cluster:
            await cluster.add_framework(roles="a b")


async def test_resources_may_be_text_as_on_the_wire(cluster):
    await cluster.register([AgentSpec("a", "cpus:4")])
    web = await cluster.add_framework("web")
    await cluster.settle()
    await web.accept(web.offers, [Launch([TaskSpec("t", "cpus:1", "sleep 1")])])
    await cluster.advance(1)
    assert web.tasks == {"t": "finished"}


@pytest.mark.parametrize(
    ("slip", "field"),
    [
        (lambda cluster, web: cluster.advance("1"), "seconds"),
        (lambda cluster, web: cluster.client.set_weights({"eng": "2"}), "weights"),
        (lambda cluster, web: web.launch(web.offers, "cpus:1", ["sleep", "1"]), "command"),
        (lambda cluster, web: web.decline(refuse_seconds=None), "refuse_seconds"),
    ],
)
async def test_a_wrong_type_is_refused_by_name_as_on_the_wire(cluster, slip, field):
    await cluster.add_agents()
    web = await cluster.add_framework("web")
    await cluster.settle()
    with pytest.raises(Refusal, match=f"Expected .*{field}"):
        await slip(cluster, web)
    assert (await cluster.advance(1), len(web.offers)) == (1, 1)


@pytest.mark.parametrize("allowed", ["agent-00000, agent-00002", ["agent-00000,agent-00002"]])
async def test_settings_take_text_for_lists_and_paths(allowed, tmp_path):
    trace = tmp_path / "run.jsonl"
    async with paused_cluster(
        allow_list=allowed, min_allocatable="cpus:1", record=str(trace), state=tmp_path / "a.db"
    ) as cluster:
        await cluster.add_agents(3)
        web = await cluster.add_framework("web")
        await cluster.settle()
        assert sorted(offer.agent.id for offer in web.offers) == ["agent-00000", "agent-00002"]
    assert '"min_allocatable":["cpus:1"]' in trace.read_text()


def test_the_plugin_costs_other_projects_nothing(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    assert 'apportion.allocator.testing.plugin' in sys.modules\n"
        "    assert not {'trio', 'msgspec', 'apportion.proto'} & set(sys.modules)\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "no:trio", "-p", "no:anyio", "-W", "error"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
