"""`kill -9` of each side, and stopping on purpose."""

import os
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from apportion.agents.worker.processes import kill_strays
from apportion.agents.worker.supervisor import birth_of
from apportion.bench.ports import reserved_port
from support.etcd import etcd_cluster
from support.processes import APPORTION, background, daemon


def gated(gate, starts):
    """Notes each start, says who it is and who its supervisor is, and ends with 3 when the gate opens."""
    return "--", "sh", "-c", f"echo start >>{starts}; echo $$ $PPID; read word <{gate}; echo $word; exit 3"


def processes_of(run):
    return [psutil.Process(int(pid)) for pid in run.stdout.readline().split()]


def crash(served):
    served.process.kill()
    served.process.wait()


def test_an_ending_waits_for_a_daemon_that_was_killed(machines, attached, gate, tmp_path):
    with attached(*gated(gate, tmp_path / "starts")) as run:
        _, supervisor = processes_of(run)
        crash(machines.daemon)
        gate.write_text("meanwhile\n")
        supervisor.wait(60)
        machines.start_daemon()
        assert (run.stdout.read(), run.wait()) == ("meanwhile\n", 3)
    assert (tmp_path / "starts").read_text() == "start\n"
    for worker in machines.workers.values():
        worker.wait_for("registered")


def test_a_worker_that_was_killed_takes_its_tasks_back(machines, attached, apportion, gate, tmp_path):
    os.mkfifo(other_gate := tmp_path / "other")
    starts, one_gpu = tmp_path / "starts", ("--resources", "gpus:1")
    with (
        attached(*one_gpu, *gated(gate, starts)) as lasting,
        attached("--node", "one", *gated(other_gate, starts)) as ending,
    ):
        task, _ = processes_of(lasting)
        device = task.environ()["CUDA_VISIBLE_DEVICES"]
        _, supervisor = processes_of(ending)
        crash(machines.workers["one"])
        other_gate.write_text("meanwhile\n")
        supervisor.wait(60)
        machines.start_worker("one").wait_for("registered")
        assert (ending.stdout.read(), ending.wait()) == ("meanwhile\n", 3)

        other_device = apportion("run", *one_gpu, "--", "printenv", "CUDA_VISIBLE_DEVICES").out.strip()
        assert {device, other_device} == {"0", "1"}
        gate.write_text("afterwards\n")
        assert (lasting.stdout.read(), lasting.wait()) == ("afterwards\n", 3)
    assert starts.read_text() == "start\nstart\n"


@pytest.mark.slow
def test_a_task_whose_supervisor_was_killed_is_ended_and_reported(machines, attached, apportion):
    script = "setsid sleep 300 & first=$!; env -i sleep 300 & echo $PPID $$ $first $!; wait"
    with attached("--node", "two", "--", "sh", "-c", script) as run:
        supervisor, *processes = processes_of(run)
        supervisor.parent().kill()
        supervisor.kill()
        assert "its supervisor was killed" in run.stderr.read()
        assert run.wait() == 1
    assert not [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    assert apportion("run", "--node", "two", "--", "echo", "still here").out == "still here\n"


def test_a_process_that_has_been_given_an_old_id_is_spared():
    with subprocess.Popen(["sleep", "300"], start_new_session=True) as stranger:
        boot, tick = birth_of(stranger.pid).split("/")
        for birth in (f"{boot}/{int(tick) - 1}", f"another boot/{tick}"):
            assert not kill_strays(stranger.pid, birth, "APPORTION_SANDBOX=/nowhere")
        assert stranger.poll() is None
        assert kill_strays(stranger.pid, f"{boot}/{tick}", "APPORTION_SANDBOX=/nowhere")
        assert stranger.wait() == -signal.SIGKILL


@pytest.mark.slow
def test_a_worker_that_is_stopped_ends_its_tasks_and_leaves(machines, attached, apportion):
    script = "trap 'echo saved; exit 4' TERM; echo ready; sleep 300 & wait"
    with attached("--node", "two", "--", "sh", "-c", script) as run:
        assert run.stdout.readline() == "ready\n"
        machines.workers["two"].process.terminate()
        assert "its worker was stopped" in run.stderr.read()
        assert run.wait() == 4
    assert machines.workers["two"].finish() == 0
    assert [node["name"] for node in apportion("nodes", "--json").json] == ["one"]
    machines.start_worker("two").wait_for("registered")


@pytest.mark.slow
def test_keep_tasks_leaves_them_for_the_next_worker_and_removal_ends_them(machines, attached, apportion):
    machines.start_worker("three", "--keep-tasks", "--taint", "spare:NoSchedule").wait_for("registered")
    with attached("--node", "three", "--tolerate", "spare", "--", "sh", "-c", "echo $$; sleep 300") as run:
        (task,) = processes_of(run)
        machines.workers["three"].process.terminate()
        assert machines.workers["three"].finish() == 0
        machines.start_worker("three").wait_for("registered")
        assert task.is_running()
        assert "drain it first" in str(apportion("remove", "three").code)
        assert apportion("remove", "three", "--force").out == "node/three removed\n"
        assert (machines.workers["three"].finish(), run.wait(), task.is_running()) == (0, 1, False)


@pytest.mark.slow
def test_nothing_runs_twice_or_is_lost_when_both_sides_are_killed_in_mid_stream(machines, attached, tmp_path):
    script = f"echo $APPORTION_REPLICA >>{tmp_path}/starts; echo $APPORTION_REPLICA"
    with attached("--replicas", 300, "--node", "one", "--", "sh", "-c", script) as run:
        for victim in ("worker", "daemon", "worker", "daemon"):
            for _ in range(30):
                run.stdout.readline()
            crash(machines.daemon if victim == "daemon" else machines.workers["one"])
            if victim == "daemon":
                machines.start_daemon()
                machines.workers["two"].wait_for("registered")
            else:
                machines.start_worker("one")
            machines.workers["one"].wait_for("registered")
        _, said = run.communicate()
    starts = (tmp_path / "starts").read_text().split()
    assert len(starts) == len(set(starts)) == 300 - said.count(" failed: ")
    assert said.count(" failed: ") <= 8


@contextmanager
def unguarded_job(masters, gate, folder):
    """A worker for daemons without credentials, and a job that has reached the gate there."""
    options = ("--allow-unauthenticated", "--work-dir", folder / "work", "--user", os.geteuid())
    command = [*APPORTION, "run", "--master", masters, *gated(gate, folder / "starts")]
    with (
        background("worker", "--master", masters, *options) as worker,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run,
    ):
        try:
            processes_of(run)
            yield run
        finally:
            run.kill()
            worker.process.terminate()
            worker.finish()


@pytest.mark.slow
def test_a_job_runs_on_through_a_failover(gate, tmp_path):
    with etcd_cluster() as etcd, daemon(state=etcd.url()) as leader:
        leader.wait_for("leading")
        with (
            daemon(state=etcd.url()) as standby,
            unguarded_job(f"{leader.wire},{standby.wire}", gate, tmp_path) as run,
        ):
            crash(leader)
            standby.wait_for("agents registered")
            gate.write_text("afterwards\n")
            assert (run.stdout.read(), run.wait()) == ("afterwards\n", 3)
    assert (tmp_path / "starts").read_text() == "start\n"


@pytest.mark.slow
def test_a_daemon_that_kept_no_state_learns_of_the_job_again(gate, tmp_path):
    with (
        reserved_port() as port,
        daemon(wire_port=port) as first,
        unguarded_job(first.wire, gate, tmp_path) as run,
    ):
        crash(first)
        with daemon(wire_port=port):
            gate.write_text("afterwards\n")
            assert (run.stdout.read(), run.wait()) == ("afterwards\n", 3)
