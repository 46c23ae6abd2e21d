import json
import sys
from subprocess import run as run_process

import pytest

from apportion.agents import why_pod
from apportion.allocator.testing import paused_cluster
from apportion.proto.codec import to_json
from support.manifests import NODES, PODS
from support.pods import pod, submit
from support.processes import background, daemon, run


@pytest.fixture
def folder(tmp_path):
    for name, text in {"nodes.yaml": NODES, "pods.yaml": PODS}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_submit_list_explain_and_delete(folder):
    with (
        daemon() as served,
        background("agents", "--nodes", folder / "nodes.yaml", "--master", served.wire) as agents,
    ):
        agents.wait_for("registered")

        def command(*arguments):
            return run(*arguments, "--master", served.wire, cwd=folder)

        done = command("submit", "pods.yaml", "--role", "eng", "--wait", "0.3")
        assert done.stdout.startswith("Submitted 4 pods under role eng.")
        assert done.stderr.endswith("default/web-2: 0 of 2 nodes fit: insufficient cpus (2)\n")
        assert "a (gpu 0)" in command("pods", "train", "-n", "ml").stdout
        assert "least_allocated" in command("why", "train").stdout.lower()
        assert len(json.loads(command("pods", "web", "--json").stdout)) == 3
        assert command("why", "web").stdout.startswith("1 of 3 pods pending. The first:\nPod default/web-2")
        assert command("pods", "--delete", "--all", "--state", "pending").stdout == "Deleted 1 pod.\n"
        assert len(json.loads(command("pods", "--json").stdout)) == 3


def test_a_daemon_that_sees_no_pods_never_loads_numpy():
    script = """
import sys, trio
from apportion.allocator.testing import paused_cluster
from apportion.proto.messages.pods import CountPods, GetPods

async def main():
    async with paused_cluster(port=0) as cluster:
        await cluster.add_agents(2)
        await cluster.add_framework()
        await cluster.advance(2)
        await cluster.client.call(CountPods())
        await cluster.client.call(GetPods())

trio.run(main)
print("loaded:", sorted({"numpy", "yaml"} & sys.modules.keys()))
"""
    assert "loaded: []" in run_process([sys.executable, "-c", script], capture_output=True, text=True).stdout


async def test_a_recording_says_of_pods_what_the_daemon_said(tmp_path):
    async with paused_cluster(record=tmp_path / "trace.jsonl") as cluster:
        await cluster.add_agents(1)
        await submit(cluster, pod("a", "cpus:3", max_runtime=50), pod("b", "cpus:4"), pod("c"), pod("d"))
        await cluster.advance(2)
        live = await why_pod(cluster.client, "d")
    replayed = json.loads(run("why", "default/d", "--trace", tmp_path / "trace.jsonl", "--json").stdout)
    assert replayed == json.loads(to_json(live))
    assert replayed["nominations"][0]["nominee"] == "default/b"
