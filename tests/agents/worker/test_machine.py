"""Discovery and cgroups, on folders and an `nvidia-smi` that stand in for the machine's own."""

import os

import pytest

from apportion.agents.client.agent_tasks import LocalTask
from apportion.agents.worker.cgroups import TaskGroups
from apportion.agents.worker.launch import HeldGpu, choose_gpus, environment, find_user
from apportion.agents.worker.machine import discover
from apportion.proto import Refusal, Resources
from apportion.proto.messages.tasks import GangMember, TaskSpec

THREE_GPUS = """\
0, GPU-5d1c0b6e-93a4-27f1-c8e0-41b7a9d2f356, NVIDIA A100-SXM4-80GB, 81920
1, GPU-a82f47c9-1e60-b5d3-7f24-90c3e6b8d1a7, NVIDIA A100-SXM4-80GB, 81920
2, GPU-0e9b3d75-c4f8-6a12-3b5d-f7281c4e9a60, NVIDIA A100-SXM4-80GB, 81920
"""
ONE_BROKEN = """\
Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error
1, GPU-a82f47c9-1e60-b5d3-7f24-90c3e6b8d1a7, NVIDIA GB10, [N/A]
"""
NO_DRIVER = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n"

V2 = {
    "proc/self/cgroup": "0::/team.slice/worker.service\n",
    "proc/self/mountinfo": "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
    "sys/fs/cgroup/team.slice/cpu.max": "50000 100000\n",
    "sys/fs/cgroup/team.slice/memory.max": "max\n",
    "sys/fs/cgroup/team.slice/worker.service/cpu.max": "max 100000\n",
    "sys/fs/cgroup/team.slice/worker.service/memory.max": "268435456\n",
    "sys/fs/cgroup/team.slice/worker.service/cgroup.controllers": "cpu io memory pids\n",
    "sys/fs/cgroup/team.slice/worker.service/cgroup.procs": "4242\n",
}
V1_IN_A_CONTAINER = {
    "proc/self/cgroup": "5:memory:/docker/c0ffee\n3:cpu,cpuacct:/docker/c0ffee\n",
    "proc/self/mountinfo": (
        "71 68 0:31 /docker/c0ffee /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
        "72 68 0:32 /docker/c0ffee /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
    ),
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "268435456\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
}


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def answer(text, code=0):
        lay_out(tmp_path, {"nvidia-smi": f"#!/bin/sh\ncat <<'END'\n{text}END\nexit {code}\n"})
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    answer("")
    return answer


@pytest.mark.parametrize("files", [V2, V1_IN_A_CONTAINER])
def test_a_container_s_limits_bound_what_is_found(tmp_path, nvidia_smi, files):
    found = discover(tmp_path, root=lay_out(tmp_path, files)).resources
    assert (found.amount("cpus"), found.amount("mem"), found.ranges()) == (0.5, 256, [(31000, 32000)])
    assert found.amount("disk") > 0


def test_gpus_are_found_with_their_model(tmp_path, nvidia_smi):
    nvidia_smi(THREE_GPUS)
    found = discover(tmp_path)
    assert (found.resources.amount("gpus"), found.devices) == (3, ["0", "1", "2"])
    assert found.labels == {
        "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB",
        "nvidia.com/gpu.memory": "81920",
    }


@pytest.mark.parametrize(("text", "code", "devices"), [(ONE_BROKEN, 15, ["1"]), (NO_DRIVER, 9, [])])
def test_a_broken_gpu_or_driver_costs_only_itself(tmp_path, nvidia_smi, text, code, devices):
    nvidia_smi(text, code)
    assert discover(tmp_path).devices == devices


@pytest.mark.parametrize(
    ("visible", "devices"), [("2,0", ["2", "0"]), ("GPU-a82f", ["1"]), ("", []), ("1,-1,2", ["1"])]
)
def test_the_worker_keeps_to_its_own_visible_devices(tmp_path, nvidia_smi, monkeypatch, visible, devices):
    nvidia_smi(THREE_GPUS)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert discover(tmp_path).devices == devices


def test_given_resources_replace_or_add(tmp_path, nvidia_smi):
    nvidia_smi(THREE_GPUS)
    found = discover(tmp_path, "cpus(eng):64;gpus:0;licences:2;disk:0;ports:[]")
    assert found.resources.where(lambda kind: kind.name != "mem") == Resources.parse(
        "cpus(eng):64;licences:2"
    )
    assert (found.devices, found.labels) == ([], {})
    with pytest.raises(Refusal, match="only 3 can be seen"):
        discover(tmp_path, "gpus:4")


def test_pods_and_frameworks_never_get_the_same_device():
    devices, part = ["4", "5", "6"], Resources.parse("gpus:0.5")
    held = [HeldGpu("4", None)]
    held += choose_gpus(TaskSpec("pod", part, gpus=(0,)), devices, held)
    assert held[1].device != "4"
    assert choose_gpus(TaskSpec("sharer", part, gpus=(0,)), devices, held) == held[1:]
    with pytest.raises(Refusal, match="too few"):
        choose_gpus(TaskSpec("framework's", Resources.parse("gpus:2")), devices, held)


def test_the_worker_moves_beneath_its_cgroup_and_gives_each_task_one(tmp_path):
    groups = TaskGroups(root=lay_out(tmp_path, V2))
    own = tmp_path / "sys/fs/cgroup/team.slice/worker.service"
    assert (own / "apportion-worker/cgroup.procs").read_text() == "0"
    assert (own / "cgroup.subtree_control").read_text() == "+cpu +memory"
    group = groups.create("abc", 1.5, 2**20)
    assert group.parent == own
    written = {file.name: file.read_text() for file in group.iterdir()}
    assert written == {
        "cpu.max": "150000 100000",
        "memory.max": "1048576",
        "memory.oom.group": "1",
        "memory.swap.max": "0",
    }


def test_a_cgroup_that_is_not_the_worker_s_alone_is_left_alone(tmp_path):
    shared = V2 | {"sys/fs/cgroup/team.slice/worker.service/cgroup.procs": "4242\n17\n"}
    before = set(lay_out(tmp_path, shared).rglob("*"))
    with pytest.raises(Refusal, match="with other processes"):
        TaskGroups(root=tmp_path)
    assert set(tmp_path.rglob("*")) == before
    with pytest.raises(Refusal, match="not mounted"):
        TaskGroups(root=lay_out(tmp_path, V1_IN_A_CONTAINER))


def test_other_machines_find_a_first_member_on_the_daemon_s_machine(tmp_path):
    def meeting_place(first_address, daemon_host):
        spec = TaskSpec("member", Resources.parse("cpus:1"), gang=GangMember("gang", 1, 2, first_address))
        variables = environment(LocalTask("node", "", "*", spec), find_user(None), tmp_path, [], daemon_host)
        return variables["MASTER_ADDR"]

    assert meeting_place("127.0.0.1", "") == "127.0.0.1"
    assert meeting_place("127.0.0.1", "head") == "head"
    assert meeting_place("192.0.2.7", "head") == "192.0.2.7"
