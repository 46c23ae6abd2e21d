"""`run`, `logs` and `kill` on a real cluster."""

import json
import signal
import sys

import psutil
import pytest

from support.processes import run as run_command

# Ignores SIGTERM, as does its child in a session of its own, and prints both process ids.
STUBBORN = """
trap '' TERM
setsid sleep 300 &
echo $$ $!
wait
"""


def environment(done):
    return dict(line.split("=", 1) for line in done.out.splitlines())


def test_the_streams_and_the_exit_code_come_back_and_stay_readable(apportion):
    done = apportion("run", "--name", "streams", "--", "sh", "-c", "echo out; echo err >/dev/stderr; exit 7")
    assert (done.code, done.out) == (7, "out\n")
    assert done.err.splitlines()[1:] == ["err", "apportion: streams failed: it exited with code 7"]
    assert apportion("logs", "streams") == (0, "out\n", "err\n")
    assert apportion("logs", "streams", "--follow", "--tail-bytes", 2).out == "t\n"
    assert apportion("pods", "streams", "--json").json[0]["exit_code"] == 7


def test_a_signal_comes_back(apportion):
    done = apportion("run", "--", "sh", "-c", "kill -SEGV $$")
    assert done.code == 128 + signal.SIGSEGV
    assert "ended by SIGSEGV" in done.err


def test_arguments_are_kept_exactly(apportion):
    words = ["", "a b", "$HOME", "*", "--help", "--", "'\"\\", "two\nlines", "é", '["x"]', "; reboot"]
    done = apportion("run", "--", "printf", r"%s\0", *words)
    assert done.out.split("\0")[:-1] == words


def test_a_task_has_its_own_directory_group_and_environment(apportion, machines, monkeypatch):
    monkeypatch.setenv("MINE", "passed on")
    variables = ("--env", "A=b=c", "--env", "MINE", "--env", "CUDA_VISIBLE_DEVICES=0")
    done = apportion(
        "run", "--name", "..$(x) `y`", *variables, "--", "sh", "-c", "export G=$(ps -o pgid= $$) P=$$; env"
    )
    found = environment(done)
    assert (found["A"], found["MINE"], found["CUDA_VISIBLE_DEVICES"]) == ("b=c", "passed on", "")
    assert found["G"].strip() == found["P"]
    assert found["PWD"] == found["APPORTION_SANDBOX"]
    assert found["PWD"].startswith(str(machines.folder / found["APPORTION_NODE"]))
    assert "$(x)" not in found["PWD"]
    assert machines.secret("worker") not in done.out


def test_the_supervisor_does_not_hold_the_secret_either(apportion, machines):
    done = apportion("run", "--", "sh", "-c", "cat /proc/$PPID/environ /proc/$PPID/cmdline")
    assert "supervisor.py" in done.out
    assert machines.secret("worker") not in done.out


def test_workdir(apportion, tmp_path):
    assert apportion("run", "--workdir", tmp_path, "--", "pwd").out == f"{tmp_path}\n"
    missing = apportion("run", "--workdir", tmp_path / "gone", "--", "pwd")
    assert missing.code == 126
    assert "cannot enter the working directory" in missing.err


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("no-such-program", "it is not on the PATH\n"),
        ("echo a; echo b", "it is not on the PATH; no shell reads the command"),
        ("./train.py", "No such file or directory; a task starts in an empty directory"),
    ],
)
def test_a_program_that_is_not_there(apportion, program, cause):
    done = apportion("run", "--", program)
    assert done.code == 127
    assert f"cannot run {program!r}: {cause}" in done.err


def test_a_name_that_was_tried_alone_then_stands_for_its_replicas(apportion):
    assert apportion("run", "--name", "tried", "--", "true").code == 0
    done = apportion("run", "--name", "tried", "-d", "--replicas", 2, "--resources", "gpu:1", "--", "true")
    assert "workers have gpus, not gpu" in done.err
    assert apportion("kill", "tried").out == "pod/default/tried-0 killed\npod/default/tried-1 killed\n"


def test_whoever_has_not_signed_in_is_told_how(machines):
    done = run_command("nodes", "--master", machines.daemon.wire, cwd=machines.folder)
    assert (done.returncode, "signs in with `. ./admin.env`" in done.stderr) == (1, True)


def test_replicas_get_gpus_of_their_own(apportion):
    script = "echo $APPORTION_REPLICA $CUDA_VISIBLE_DEVICES"
    done = apportion("run", "--replicas", 2, "--gang", "--resources", "gpus:1", "--", "sh", "-c", script)
    replicas, devices = zip(*map(str.split, done.out.splitlines()), strict=True)
    assert sorted(replicas) == sorted(devices) == ["0", "1"]
    both = environment(apportion("run", "--resources", "gpus:2;ports:[8888]", "--", "env"))
    assert (both["CUDA_VISIBLE_DEVICES"], both["PORT0"], both["APPORTION_PORTS"]) == ("0,1", "8888", "8888")


MEETING = """
import os, socket, time
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
first = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
assert os.environ["PET_NNODES"] == str(size) and os.environ["PET_NODE_RANK"] == str(rank)
if rank == 0:
    server = socket.create_server(first)
    print(os.environ["APPORTION_NODE"], *(server.accept()[0].recv(99).decode() for _ in range(size - 1)))
while rank:
    try:
        socket.create_connection(first).sendall(os.environ["APPORTION_NODE"].encode())
        break
    except ConnectionRefusedError:
        time.sleep(0.01)
"""


def test_a_gang_meets_at_its_first_member(apportion):
    gang = ("--replicas", 2, "--gang", "--resources", "cpus:3")
    done = apportion("run", *gang, "--", sys.executable, "-S", "-c", MEETING)
    assert (done.code, sorted(done.out.split())) == (0, ["one", "two"])


def test_one_failure_ends_a_gang(apportion):
    done = apportion("run", "--replicas", 2, "--gang", "--", "sh", "-c", "[ $RANK = 1 ] && exit 5; sleep 300")
    assert done.code == 5


def test_ctrl_c_terminates_and_shows_the_last_words(attached):
    script = "trap 'echo terminated; exit' TERM; echo ready; while :; do sleep 1 & wait $!; done"
    with attached("--grace-period", 60, "--", "sh", "-c", script) as run:
        assert run.stdout.readline() == "ready\n"
        run.send_signal(signal.SIGINT)
        assert (run.stdout.read(), run.wait()) == ("terminated\n", 130)


def test_ctrl_c_kills_after_the_grace_period_and_leaves_no_child(attached, apportion):
    with attached("--name", "stubborn", "--grace-period", 0.3, "--", "sh", "-c", STUBBORN) as run:
        processes = [psutil.Process(int(pid)) for pid in run.stdout.readline().split()]
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
    assert [each for each in processes if each.is_running()] == []
    (pod,) = apportion("pods", "stubborn", "--json").json
    assert (pod["state"], pod["signal"]) == ("killed", signal.SIGKILL)


def test_what_a_finished_task_leaves_is_ended(apportion):
    done = apportion("run", "--", "sh", "-c", "setsid sleep 300 & echo $!")
    assert done.code == 0
    assert not psutil.pid_exists(int(done.out))


def test_a_time_limit(apportion):
    done = apportion("run", "--time", 0.2, "--", "sh", "-c", "echo started; sleep 300")
    # The time counts from the binding, so it may be up before a slow machine has started the task.
    assert done.code == 128 + signal.SIGTERM or (done.code, done.out) == (1, "")
    assert "max_runtime" in done.err


@pytest.mark.slow
def test_an_evicted_job_runs_again(attached, apportion, tmp_path):
    whole = ("--node", "two", "--resources", "cpus:4")
    script = f"cd {tmp_path}; [ -e ran ] && echo again && exit; touch ran; echo first; sleep 300"
    with attached(*whole, "--", "sh", "-c", script) as victim:
        assert victim.stdout.readline() == "first\n"
        assert apportion("run", *whole, "--priority", 10, "--", "echo", "urgent")[:2] == (0, "urgent\n")
        assert (victim.stdout.read(), victim.wait()) == ("again\n", 0)


@pytest.mark.slow
def test_a_job_that_waits_says_why_and_can_be_killed_by_name(attached, apportion):
    with attached("--name", "huge", "--replicas", 2, "--resources", "gpus:3", "--", "true") as run:
        assert run.stderr.readline() == "apportion: submitted huge\n"
        assert "insufficient gpus" in run.stderr.readline()
        assert "has not started" in str(apportion("logs", "huge").code)
        assert apportion("kill", "huge").out == "pod/default/huge-0 killed\npod/default/huge-1 killed\n"
        assert (run.stdout.read(), run.wait()) == ("", 1)


def test_a_task_that_stays_over_its_memory_is_killed(apportion, machines):
    hog = "import time; data = b'x' * 60_000_000; time.sleep(300)"
    done = apportion("run", "--resources", "mem:30", "--", sys.executable, "-S", "-c", hog)
    assert done.code == 128 + signal.SIGKILL
    assert "it went over its 30 MiB of memory" in done.err
    (node,) = apportion("nodes", "one", "--json").json
    said = [line for line in machines.workers["one"].lines if "cannot use cgroups" in line]
    assert (node["spec"]["attributes"]["apportion/enforcement"], len(said)) in [
        ("watchdog", 1),
        ("cgroups", 0),
    ]


def test_only_the_owner_and_operators_read_logs(apportion):
    assert apportion("run", "--name", "private", "--", "echo", "mine", who="alice").code == 0
    assert apportion("logs", "private", who="alice").out == apportion("logs", "private").out == "mine\n"
    for stranger in ("bob", "worker"):
        for command in (
            ["logs", "private"],
            ["logs", "default/private", "--framework", ""],
            ["kill", "private"],
        ):
            done = apportion(*command, who=stranger)
            assert (done.code.code in ("unknown", "forbidden"), done.out) == (True, "")


def test_output_is_bounded_and_the_end_is_kept(apportion, machines):
    name = apportion("run", "--detach", "--node", "two", "--", "seq", 500_000).out.strip()
    assert apportion("logs", name, "--follow").out.endswith("\n499999\n500000\n")
    done = apportion("logs", name)
    assert 0.75 * 2**20 <= len(done.out) <= 2**20
    assert "bytes of output are no longer kept" in done.err
    assert done.out.split()[1:] == [str(n) for n in range(500_002 - len(done.out.split()), 500_001)]
    assert sum(file.stat().st_size for file in machines.folder.glob("two/runs/*/stdout.*")) < 1.1 * 2**20


@pytest.mark.slow
def test_a_flood_with_a_stalled_reader_holds_up_nobody_and_ends_with_its_reader(attached, apportion):
    with attached("--name", "flood", "--node", "two", "--", "yes") as flood:
        assert flood.stdout.readline() == "y\n"
        assert apportion("run", "--node", "two", "--", "echo", "bystander").out == "bystander\n"
        flood.stdout.close()
        assert "Traceback" not in flood.stderr.read()
        assert flood.wait() == 128 + signal.SIGPIPE
    assert apportion("pods", "flood", "--json").json[0]["state"] == "killed"


def test_a_worker_opens_no_port(machines):
    worker = psutil.Process(machines.workers["one"].process.pid)
    sockets = [each for process in (worker, *worker.children()) for each in process.net_connections()]
    assert [each.status for each in sockets] == ["ESTABLISHED"]


def test_a_pod_that_needs_an_image_fails_with_that_reason(apportion, tmp_path):
    container = {"name": "web", "image": "nginx", "command": ["true"]}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web"},
        "spec": {"containers": [container]},
    }
    (tmp_path / "pod.json").write_text(json.dumps(pod))
    apportion("submit", tmp_path / "pod.json")
    assert "web failed: it needs the image nginx" in apportion("logs", "web", "--follow").err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a command"),
        (["--time", "soon", "--", "true"], "is not a duration"),
        (["--env", "NOT_SET_ANYWHERE", "--", "true"], "neither NAME=VALUE"),
        (["--replicas", 0, "--", "true"], "--replicas must be from 1"),
        (["--resources", "mem:4G", "--", "true"], "give MiB"),
    ],
)
def test_bad_options(apportion, arguments, cause):
    assert cause in str(apportion("run", *arguments).code)
