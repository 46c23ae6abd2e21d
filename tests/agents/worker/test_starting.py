"""What a worker refuses, whom it runs tasks as, and what it clears away."""

import os
import pwd
import time

import pytest
import trio

from apportion.agents.worker.work_dir import WorkDir
from apportion.allocator.cli.main import build_app
from apportion.proto import Refusal
from support.processes import run


def start_worker(*options):
    build_app(["worker"])(["worker", *map(str, options)], result_action="return_value")


@pytest.mark.cluster(wire_port=0)
async def test_a_daemon_without_credentials_is_refused(cluster, tmp_path):
    done = await trio.to_thread.run_sync(
        run, "worker", "--master", cluster.daemon.wire, "--work-dir", tmp_path
    )
    assert done.returncode == 1
    assert "`apportion init`" in done.stderr and "--allow-unauthenticated" in done.stderr
    assert await cluster.client.agents() == []


def test_beyond_loopback_it_needs_tls_before_it_connects(tmp_path, monkeypatch):
    monkeypatch.delenv("APPORTION_CA_FILE", raising=False)
    monkeypatch.setattr(trio, "run", lambda *_: pytest.fail("it went on to connect"))
    with pytest.raises(Refusal, match=r"192\.0\.2\.1:5055 is beyond loopback.*--allow-plaintext"):
        start_worker(
            "--master", "127.0.0.1:1,192.0.2.1:5055", "--work-dir", tmp_path, "--allow-unauthenticated"
        )


def test_two_workers_cannot_share_a_directory(tmp_path):
    with WorkDir(tmp_path, "one", 0, 0), pytest.raises(Refusal, match="another worker is using"):
        WorkDir(tmp_path, "two", 0, 0)


def test_a_folder_that_tasks_cannot_pass_is_named(tmp_path):
    (tmp_path / "private").mkdir(0o700)
    with WorkDir(tmp_path / "private/work", "one", 0, 0) as work_dir:
        assert work_dir.closed_to(os.geteuid() + 1) == tmp_path / "private"
        assert work_dir.closed_to(os.geteuid()) is None


def test_a_directory_that_anyone_can_write_in_is_refused(tmp_path):
    tmp_path.chmod(0o777)
    with pytest.raises(Refusal, match="writable by everyone"):
        WorkDir(tmp_path, "one", 0, 0)


@pytest.mark.parametrize(("keep_seconds", "keep_bytes"), [(5000, 2**30), (10**6, 250_000)])
def test_the_oldest_folders_are_cleared_by_age_or_size(tmp_path, keep_seconds, keep_bytes):
    (precious := tmp_path / "precious").mkdir()
    (precious / "file").touch()
    with WorkDir(tmp_path / "work", "one", keep_seconds, keep_bytes) as work_dir:
        folders = [work_dir.folder("", "task", str(run)) for run in range(4)]
        for age, folder in zip((8000, 6000, 4000, 2000), folders, strict=True):
            folder.sandbox.mkdir(parents=True)
            (folder.sandbox / "data").write_bytes(os.urandom(100_000))
            (folder.sandbox / "link").symlink_to(precious)
            folder.sandbox.chmod(0o500)
            os.utime(folder.path, (time.time() - age,) * 2)
        assert work_dir.recover() == []
        work_dir.cleaner.clear()
    assert [folder.path.exists() for folder in folders] == [False, False, True, True]
    assert (precious / "file").exists()


@pytest.mark.slow
def test_root_runs_tasks_as_nobody_and_a_cgroup_holds_them(machines, apportion, tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpu memory")
    options = ("--taint", "spare:NoSchedule", "--cgroup", tmp_path)
    worker = machines.start_worker("strict", *options, user=None)
    worker.wait_for("registered")
    strict = ("--node", "strict", "--tolerate", "spare", "--resources", "cpus:0.5;mem:64")
    done = apportion("run", *strict, "--", "sh", "-c", "id -u; id -G; touch here; echo ok >/dev/stdout")
    (node,) = apportion("nodes", "strict", "--json").json
    (closed := tmp_path / "closed/open").mkdir(parents=True)
    closed.parent.chmod(0o700 if os.geteuid() == 0 else 0)
    entering = apportion("run", *strict, "--workdir", closed, "--", "ls")
    closed.parent.chmod(0o700)
    apportion("drain", "strict", "--remove")
    assert worker.finish() == 0

    user = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
    uid, groups, last = done.out.splitlines()
    assert (done.code, int(uid), "0" in groups.split(), last) == (0, user.pw_uid, False, "ok")
    assert "cannot enter the working directory" in entering.err
    assert node["spec"]["labels"]["apportion/enforcement"] == "cgroups"
    (group,) = [procs.parent for procs in tmp_path.glob("*/cgroup.procs") if procs.read_text() == "0"]
    assert [(group / name).read_text() for name in ("cpu.max", "memory.max")] == ["50000 100000", "67108864"]
