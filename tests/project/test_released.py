"""The first release's programs and client, taken from the history, against today's code."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from apportion.agents import submit_pods
from apportion.allocator.testing import paused_cluster
from apportion.proto import Resources, revisions
from apportion.proto.messages.agents import AgentSpec, Registration
from apportion.proto.messages.pods import Pod, Storage, StorageClass, SubmitPods
from support.examples import run_example

RELEASE = "05d481f"
HERE = Path(__file__).resolve().parent


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=HERE.parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {RELEASE} in the history")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


def output_of(program, *arguments, released=None):
    path = {"PYTHONPATH": str(released / ".typing")} if released else {}
    command = [sys.executable, HERE / "programs" / program, *arguments]
    done = subprocess.run(command, env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


async def test_its_client_works_beside_everything_that_it_does_not_know(released):
    cpu = Resources.parse("cpus:1")
    async with paused_cluster(wire_port=0) as cluster:
        await cluster.register([Registration(AgentSpec("new", cpu, address="127.0.0.1"))])
        await cluster.client.call(SubmitPods([], storage=Storage((StorageClass("fast", driver="csi"),))))
        await submit_pods(cluster.client, [Pod("new", cpu, argv=("true",), env={"A": "1"}, max_runtime=99)])
        await cluster.settle()
        program = ("released_client.py", cluster.daemon.wire)
        seen = await trio.to_thread.run_sync(lambda: output_of(*program, released=released))
    assert seen == {
        "updates": ["running", "finished"],
        "agents": 3,
        "pods": {"default/new": "running", "default/old": "finished"},
        "why": "running",
    }


def test_whatever_is_new_in_its_messages_is_last_and_is_kept_from_its_clients(released):
    old, new = output_of("print_schema.py", released=released), output_of("print_schema.py")
    last_fields = {kind.__name__: field for kind, field in revisions.LAST_FIELD.items()}
    for name, then in old.items():
        fields, now = list(then["fields"]), new[name]["fields"]
        assert list(now)[: len(fields)] == fields, name
        if then["sort"] == "spec" and len(now) > len(fields):
            assert last_fields.get(name) == fields[-1], name
        for field, values in then["fields"].items() if then["sort"] != "command" else ():
            assert {revisions.OLDER_VALUES.get((field, each), each) for each in now[field]} == set(values), (
                name
            )


@pytest.mark.slow
def test_the_examples_of_its_manual_still_run(released, tmp_path):
    pages = [released / "README.md", *sorted((released / "docs").glob("*.md"))]
    texts = [page.read_text(encoding="utf-8") for page in pages]
    examples = [code for text in texts for code in re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)]
    assert len(examples) > 10
    for number, code in enumerate(examples):
        (folder := tmp_path / str(number)).mkdir()
        run_example(code, folder)
