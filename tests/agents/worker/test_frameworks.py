"""Frameworks' tasks on real workers."""

import os
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trio

from apportion.agents.client.logs import LogReader
from apportion.proto import Refusal, Resources
from apportion.proto.messages.frameworks import Accept, Update
from apportion.proto.messages.logs import PIECES_AWAITED, LogPosition, ReadLogs
from apportion.proto.messages.operations import Launch
from apportion.proto.messages.tasks import Executor, TaskSpec
from support.processes import background, daemon

ONE_CPU = Resources.parse("cpus:1")


@asynccontextmanager
async def launched(machines, *tasks):
    """Alice's framework launches the tasks on the worker `one`. Yields her client and their updates."""
    async with machines.connect("alice") as client:
        sender, updates = trio.open_memory_channel(100)
        client.listen(Update, sender.send_nowait)
        framework = await client.subscribe("real", capabilities=["GPU_RESOURCES"])
        while not (offers := [offer.id for offer in framework.offers if offer.agent.id == "one"]):
            await client.arrivals.next_ring().wait()
        await client.call(Accept(framework.id, offers, [Launch(list(tasks))]))
        yield client, updates
        await framework.teardown()


async def until(updates, *states):
    while (update := await updates.receive()).state not in states:
        pass
    return update


async def output_of(client, task_id):
    pieces = []

    async def keep(output):
        pieces.append(output.stdout)

    await LogReader(client).read(task_id, None, keep, follow=True)
    return b"".join(pieces).decode()


async def test_a_command_runs_in_a_shell_with_its_ports_and_gpus(machines):
    command = "echo $PORT0 $APPORTION_PORTS $CUDA_VISIBLE_DEVICES $GREETING; exit 2"
    resources = Resources.parse("cpus:1;gpus:2;ports:[31004-31005]")
    async with launched(machines, TaskSpec("../shell", resources, command, env={"GREETING": "hi"})) as (
        client,
        updates,
    ):
        assert (await until(updates, "failed", "finished")).exit_code == 2
        assert await output_of(client, "../shell") == "31004 31004,31005 0,1 hi\n"
        async with machines.connect("bob") as stranger:
            with pytest.raises(Refusal) as refused:
                await output_of(stranger, "../shell")
            assert refused.value.code in ("forbidden", "unknown")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"executor": Executor("mine", command="./executor")}, "it needs a custom executor"),
        ({"command": "true", "needs": ("the image nginx",)}, "it needs the image nginx"),
    ],
)
async def test_what_cannot_run_as_asked_fails_with_the_reason(machines, fields, reason):
    async with launched(machines, TaskSpec("odd", ONE_CPU, **fields)) as (_, updates):
        update = await until(updates, "failed", "finished", "error")
        assert (update.state, update.message.startswith(reason)) == ("failed", True)


async def test_a_reader_cannot_pile_up_requests_and_an_operator_can_kill_the_task(machines):
    async with launched(machines, TaskSpec("silent", ONE_CPU, "sleep 300")) as (client, updates):
        await until(updates, "running")
        with pytest.raises(Refusal, match="negative"):
            await client.call(ReadLogs(0, "silent", position=LogPosition(-1)))
        for request in range(PIECES_AWAITED):
            await client.send(ReadLogs(request, "silent", wait=60))
        with pytest.raises(Refusal, match=f"at most {PIECES_AWAITED} pieces"):
            await client.call(ReadLogs(-1, "silent"))
        async with machines.connect() as operator:
            await operator.stop_task("silent")
        assert (await until(updates, "killed")).signal == 15


def test_pymesos_runs_a_command_that_writes_a_file(tmp_path):
    if not (clients := os.environ.get("APPORTION_MESOS_CLIENTS")):
        pytest.skip("needs APPORTION_MESOS_CLIENTS, a folder built by .ci/install-mesos-clients")
    options = ("--allow-unauthenticated", "--work-dir", tmp_path / "work", "--user", os.geteuid())
    with daemon() as served, background("worker", "--master", served.wire, *options) as worker:
        worker.wait_for("registered")
        program = Path(__file__).parent / "programs/writing.py"
        command = [Path(clients) / "bin/python", "-B", program, served.http, tmp_path / "written"]
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=60, env=os.environ | {"no_proxy": "*"}
        )
    assert done.stdout == "TASK_FINISHED\n", done.stderr
    assert (tmp_path / "written").read_text() == "from Mesos' API\n"
