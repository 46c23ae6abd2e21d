"""From a task to the process that runs it: its program, user, GPUs and environment."""

import ipaddress
import os
import pwd
import zlib
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path

from msgspec import Struct

from apportion.agents.client.agent_tasks import LocalTask
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.tasks import GangMember, TaskSpec
from apportion.proto.resources.amounts import DEVICE

SANDBOX_VARIABLE = "APPORTION_SANDBOX"

# All that a task gets of the worker's environment, so that no secret can slip through.
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "LANG", "LC_ALL", "TZ")
_MOST_PORTS_NAMED = 1000
# Below the ports that workers offer and those that Linux hands out.
_RENDEZVOUS_PORTS = range(20_000, 30_000)


class User(Struct, frozen=True):
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str


class HeldGpu(Struct, frozen=True):
    device: str
    index: int | None
    """What the master calls it, for a pod. Pods with parts of one index share one device."""


class Launch(Struct, frozen=True):
    """All that a supervisor needs to know."""

    program: str
    argv: Sequence[str]
    env: dict[str, str]
    workdir: str
    user: User | None
    """None to stay as the worker is."""
    cgroup: str
    grace: float
    max_runtime: float | None
    log_bytes: int


def find_user(name: str | None) -> User:
    """Whom tasks run as: `nobody` for a worker that is root, and otherwise the worker's own user."""
    me = os.geteuid()
    name = name or (str(me) if me else "nobody")
    try:
        entry = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
        groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
        home = entry.pw_dir if entry.pw_dir != "/" and os.path.isdir(entry.pw_dir) else ""
        user = User(entry.pw_name, entry.pw_uid, entry.pw_gid, groups, home)
    except KeyError:
        if not name.isdecimal():
            raise Refusal(f"--user: this machine has no user {quote(name)}") from None
        user = User(name, int(name), int(name), [], "")  # Containers often have a user without a name.
    if me not in (0, user.uid):
        raise Refusal(f"only a worker that is started as root can run tasks as {quote(name)}")
    return user


def command_line(spec: TaskSpec) -> tuple[str, Sequence[str]]:
    """The program and its arguments. Refuses a task that a plain process would not run as it asks."""
    needs = list(spec.needs)
    if spec.executor and (spec.executor.command or not (spec.argv or spec.program or spec.command)):
        needs.append("a custom executor")
    if any(kind.volume_id for kind in spec.resources.others):
        needs.append("a persistent volume")
    if needs:
        raise Refusal(
            f"it needs {' and '.join(dict.fromkeys(needs))}, and a worker runs only plain processes"
        )
    if spec.argv or spec.program:
        return spec.program or spec.argv[0], spec.argv or [spec.program]
    if not spec.command:
        raise Refusal("it has no command")
    return "/bin/sh", ["sh", "-c", spec.command]


def choose_gpus(spec: TaskSpec, devices: Sequence[str], held: Iterable[HeldGpu]) -> list[HeldGpu]:
    """The master picks a pod's indices, but does not know which devices frameworks' tasks were given."""
    if not (units := spec.resources.quantities().get("gpus", 0)):
        return []
    held = list(held)
    shared = {gpu.index: gpu.device for gpu in held if gpu.index is not None}
    free = [device for device in devices if all(gpu.device != device for gpu in held)]
    chosen = []
    for index in spec.gpus or [None] * -(-units // DEVICE):
        if index in shared:
            device = shared[index]
        elif not free:
            raise Refusal("too few of this machine's GPUs are free")
        else:
            named = devices[index] if index is not None and index < len(devices) else None
            device = named if named in free else free[-1]
            free.remove(device)
        chosen.append(HeldGpu(device, index))
    return sorted(chosen, key=lambda gpu: (len(gpu.device), gpu.device))


def environment(
    task: LocalTask, user: User, sandbox: Path, gpus: Sequence[HeldGpu], daemon_host: str
) -> dict[str, str]:
    """The task's own variables beat the defaults, but not what says where it is and what it was given."""
    spec = task.spec
    ranges = (range(first, last + 1) for first, last in spec.resources.ranges())
    ports = [str(port) for port in islice(chain(spec.ports, *ranges), _MOST_PORTS_NAMED)]
    defaults = {
        "PATH": os.defpath,
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        "HOME": user.home or str(sandbox),
        "USER": user.name,
        "LOGNAME": user.name,
        "PYTHONUNBUFFERED": "1",
        **({"PORT": ports[0]} if ports else {}),
        **{f"PORT{number}": port for number, port in enumerate(ports)},
        **(_gang_variables(spec.gang, len(gpus), daemon_host) if spec.gang else {}),
    }
    fixed = {
        SANDBOX_VARIABLE: str(sandbox),
        "MESOS_SANDBOX": str(sandbox),
        "APPORTION_NODE": task.agent_id,
        "APPORTION_TASK": spec.task_id,
        "APPORTION_ROLE": task.role,
        "APPORTION_PORTS": ",".join(ports),
        "CUDA_VISIBLE_DEVICES": ",".join(gpu.device for gpu in gpus),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # The order in which nvidia-smi counts.
    }
    return defaults | (spec.env or {}) | fixed


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def _gang_variables(member: GangMember, gpus: int, daemon_host: str) -> dict[str, str]:
    """Those of `torch.distributed`, and those from which `torchrun` takes its options."""
    port = _RENDEZVOUS_PORTS[zlib.crc32(member.id.encode()) % len(_RENDEZVOUS_PORTS)]
    # A worker that reaches the daemon by loopback is on the daemon's machine.
    first = daemon_host if daemon_host and is_loopback(member.first_address) else member.first_address
    meeting = {"NODE_RANK": member.rank, "MASTER_ADDR": first, "MASTER_PORT": port}
    torchrun = meeting | {"NNODES": member.size, "NPROC_PER_NODE": gpus or 1}
    variables = meeting | {"RANK": member.rank, "WORLD_SIZE": member.size}
    variables |= {f"PET_{name}": value for name, value in torchrun.items()}
    return {name: str(value) for name, value in variables.items()}
