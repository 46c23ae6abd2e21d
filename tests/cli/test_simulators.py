import json
import signal
import socket

import pytest
import trio

from apportion.agents import connect
from apportion.bench.ports import reserved_port
from apportion.proto import Resources
from apportion.proto.messages.agents import Taint
from support.processes import PATIENCE_SECONDS, background, daemon, run

NODE = """
kind: Node
metadata: {name: big, labels: {zone: a}}
status: {allocatable: {cpu: 4, memory: 1Gi, pods: 10}}
"""


@pytest.fixture
def master():
    with daemon("--allocation-interval", 0.1) as served:
        served.wait_for("leading")
        yield served.wire


@pytest.mark.slow
def test_a_real_inventory_runs_ten_thousand_tasks(shared, master):
    inventory = shared / "openb" / "openb_node_list_all_node.csv"
    with background("agents", "--master", master, "--nodes", inventory) as agents:
        assert agents.wait_for("registered")["agents"] == 1523
        done = run("framework", "batch", "--master", master, "--tasks", 10_000, "--seconds", 0.1, "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["finished"], report["failed"]) == (10_000, 0)


async def test_agents_run_twice_carry_their_details_and_leave_when_stopped(master, tmp_path):
    (tmp_path / "nodes.yaml").write_text(NODE)
    details = "--attribute", "rack:r1;level:2", "--label", "tier=gold", "--taint", "dedicated=ml:NoSchedule"
    command = "agents", "--master", master, "--nodes", tmp_path / "nodes.yaml", *details
    with background(*command) as first, background(*command) as second:
        assert {each.wait_for("registered")["first"] for each in (first, second)} == {"big", "big-2"}
        async with connect(master) as client:
            spec = (await client.agents())[0].spec
            assert spec.resources == Resources.parse("cpus:4;mem:1024")
            assert (spec.attributes, spec.labels) == (
                {"rack": "r1", "level": 2},
                {"zone": "a", "tier": "gold"},
            )
            assert spec.taints == (Taint("dedicated", "NoSchedule", "ml"),)
            first.process.send_signal(signal.SIGINT)
            second.process.terminate()
            assert (first.finish(), second.finish()) == (0, 0)
            assert await client.agents() == []


async def test_simulators_outlive_the_daemon_and_a_stopped_framework_tears_down(tmp_path):
    with reserved_port() as port, daemon(state=tmp_path / "state.db", wire_port=port) as old:
        master = "--master", old.wire
        with background("agents", *master) as agents, background("framework", "service", *master) as service:
            agents.wait_for("registered")
            service.wait_for("subscribed")
            old.process.kill()
            old.finish()
            with daemon(state=tmp_path / "state.db", wire_port=port):
                agents.wait_for("reconnected")
                service.wait_for("reconnected")
                async with connect(old.wire) as client:
                    with trio.fail_after(PATIENCE_SECONDS):
                        while (await client.summary()).tasks.get("running") != 80:
                            pass
                    service.process.terminate()
                    assert service.finish() == 0
                    assert await client.frameworks() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["agents", "--wait", 0], "no daemon answers at"),
        (["agents", "--resources", "cpus:-1"], "amount -1.0 of cpus is negative"),
        (["agents", "--taint", "gpu"], "--taint 'gpu' is not KEY=VALUE:EFFECT"),
        (["agents", "--nodes", "x.csv", "--count", 2], "drop --count"),
        (["framework", "service", "--seconds", 1], "drop --seconds"),
    ],
)
def test_a_mistake_is_one_line(arguments, message):
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        done = run(*arguments, "--master", f"127.0.0.1:{nobody.getsockname()[1]}")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr
