"""`apportion run`."""

import os
import re
import secrets
import signal
import sys
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Annotated

import trio
from cyclopts import Parameter
from msgspec.structs import replace

from apportion.agents.client.client import Client
from apportion.agents.client.pods import submit_pods
from apportion.agents.client.reconnecting import Dial, stay_connected
from apportion.agents.concurrency import background
from apportion.allocator.cli.common import options
from apportion.allocator.cli.common.connection import Connection, run as run_connected
from apportion.allocator.cli.common.options import Flag, Repeatable
from apportion.allocator.cli.common.output import warn
from apportion.allocator.cli.jobs.following import Follower
from apportion.allocator.cli.jobs.printing import open_printer
from apportion.proto import limits
from apportion.proto.errors import Refusal, printable, quote
from apportion.proto.messages.logs import OPEN_LOGS
from apportion.proto.messages.pods import HostPort, KillPods, Pod, PodUpdate, PodView, Toleration
from apportion.proto.resources import Resources

_MISNAMED = {"cpu": "cpus", "gpu": "gpus", "memory": "mem"}
_MOST_PORTS = 1000
_RETRY_SECONDS = 0.25
_KILL_SECONDS = 1.0
"""How long a second Ctrl-C waits for the daemon to take the order to kill."""


def run(
    *command: str,
    role: Annotated[str, Parameter(env_var="APPORTION_ROLE")] = "*",
    resources: str = "cpus:1",
    env: Annotated[Repeatable, Parameter(alias="-e")] = (),
    workdir: Path | None = None,
    time: str | None = None,
    grace_period: str = "30",
    priority: int = 0,
    replicas: int | None = None,
    gang: Flag = False,
    name: str | None = None,
    node: str | None = None,
    selector: Annotated[Repeatable, Parameter(alias="-l")] = (),
    tolerate: Repeatable = (),
    prefix: Flag = False,
    detach: Annotated[Flag, Parameter(alias="-d")] = False,
    connection: Connection = Connection(),
) -> None:
    """Run a command on the cluster, as in `apportion run --resources 'cpus:4;gpus:1' -- python train.py`.

    It shows the job's output and exits with the job's code. Ctrl-C kills the job; a second one does not
    wait for it to stop. No files are copied, and no shell reads the arguments.

    Args:
        command: The program and its arguments, after `--`.
        role: The role whose share and quota it draws on.
        resources: What each replica needs, as in `cpus:4;mem:16384;gpus:1;ports:[8888]`. Memory is in MiB.
        env: NAME=VALUE, or NAME to pass on your own. Repeatable.
        workdir: Its directory on the worker, in place of a new one. A relative path starts from yours.
        time: End it after this long, as in 90, 30m or 2h. With a limit, it may start sooner.
        grace_period: How long it gets between SIGTERM and SIGKILL.
        priority: Higher goes first within its role.
        replicas: Run this many copies, each with its number in APPORTION_REPLICA.
        gang: Start the replicas together, with RANK, WORLD_SIZE and MASTER_ADDR.
            If one fails, the others are killed, unless it is detached.
        name: For `logs` and `kill`: the program's with a random suffix, unless told.
        node: Run only on this node.
        selector: KEY=VALUE: run only on nodes with this label. Repeatable.
        tolerate: KEY or KEY=VALUE: run on nodes with this taint too. Repeatable.
        prefix: Start each line with its replica's name.
        detach: Print the job's name, and leave it to run.
    """
    if not command:
        raise Refusal("give a command after `--`, as in: apportion run -- hostname")
    if replicas is not None and not 1 <= replicas <= OPEN_LOGS:
        raise Refusal(f"--replicas must be from 1 to {OPEN_LOGS:,}, not {replicas}")
    if time is not None and not 0 < options.read_duration(time) <= limits.SECONDS:
        raise Refusal("--time must be above 0: leave it out for no limit")
    name = _name_after(command[0]) if name is None else name
    needed = Resources.parse(resources)
    for typed, meant in _MISNAMED.items():
        if needed.amount(typed):
            warn(f"workers have {meant}, not {typed}, so this job may never start")
    pod = Pod(
        name,
        needed.where(lambda kind: kind[:2] != ("ports", "RANGES")),
        argv=command,
        env=dict(map(_variable, env)),
        workdir=os.path.abspath(workdir) if workdir else "",
        max_runtime=None if time is None else options.read_duration(time),
        grace_period=options.read_duration(grace_period),
        priority=priority,
        replicas=replicas,
        gang=name if gang else "",
        node=node or "",
        node_selector=options.read_labels(selector, "--selector"),
        tolerations=tuple(map(_toleration, tolerate)),
        host_ports=_host_ports(needed),
    )
    pods = [pod] if replicas is None else [_numbered(each, index) for index, each in enumerate(pod.copies())]
    if detach:
        run_connected(connection, lambda client: submit_pods(client, pods, role))
        print(printable(name))
    else:
        sys.exit(trio.run(_Job(name, pods, role).run, connection.dial(), prefix))


class _Job:
    """A job that is submitted and followed to its end, through restarts of the daemon."""

    def __init__(self, name: str, pods: Sequence[Pod], role: str) -> None:
        self._name = name
        self._pods = pods
        self._role = role
        self._submitted = False
        self._code = 0
        """That of the first failure."""
        self._doomed = trio.Event()
        self._killed = trio.Event()

    async def run(self, dial: Dial, prefix: bool) -> int:
        async with background() as nursery:
            await nursery.start(self._heed_signals)
            async with open_printer(lambda: self._kill(128 + signal.SIGPIPE), None, prefix) as self._printer:
                ids = [pod.id for pod in self._pods]
                self._follower = Follower(self._printer, ids, self._note_ending)
                await stay_connected(dial, self._follow, self._submit)
        return self._code

    async def _submit(self, client: Client) -> None:
        if not self._submitted:
            self._submitted = True
            await submit_pods(client, self._pods, self._role)
            await self._printer.say(f"submitted {self._name}")

    async def _follow(self, client: Client) -> None:
        async with background() as nursery:
            nursery.start_soon(self._kill_once_doomed, client)
            await self._follower.follow(client)

    async def _kill_once_doomed(self, client: Client) -> None:
        await self._doomed.wait()
        while ids := tuple(pod.id for pod in self._follower.pods.values() if not pod.ended):
            try:
                await client.call(KillPods(ids))
                break
            except Refusal as refusal:
                if refusal.code != "unknown":  # Otherwise one has just gone, or is not back yet.
                    raise
            await trio.sleep(_RETRY_SECONDS)
        self._killed.set()

    async def _heed_signals(self, task_status: trio.TaskStatus[None]) -> None:
        # `nohup` asks for a hang-up to be ignored.
        hang_up = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hang_up) as signals:
            task_status.started()
            number = await anext(signals)
            if self._submitted:
                self._kill(128 + number)
                number = await anext(signals)
                with trio.move_on_after(_KILL_SECONDS):
                    await self._killed.wait()
            raise SystemExit(128 + number)

    def _note_ending(self, pod: PodUpdate | PodView) -> None:
        if pod.state != "finished":
            self._code = self._code or pod.exit_code or (128 + pod.signal if pod.signal else 1)
            if self._pods[0].gang:
                self._doomed.set()

    def _kill(self, code: int) -> None:
        self._code = self._code or code
        self._doomed.set()


def _name_after(program: str) -> str:
    stem = "-".join(re.findall(r"[a-z0-9]+", PurePath(program).name.lower()))[:40] or "job"
    return f"{stem}-{secrets.token_hex(4)}"


def _variable(text: str) -> tuple[str, str]:
    name, given, value = text.partition("=")
    if not name or not (given or name in os.environ):
        raise Refusal(f"--env {quote(text)} is neither NAME=VALUE nor the name of one of your variables")
    return name, value if given else os.environ[name]


def _toleration(text: str) -> Toleration:
    key, given, value = text.partition(":")[0].partition("=")
    return Toleration(key, value if given else None)


def _host_ports(resources: Resources) -> tuple[HostPort, ...]:
    ranges = resources.ranges()
    if sum(last + 1 - first for first, last in ranges) > _MOST_PORTS:
        raise Refusal(f"a job can ask for at most {_MOST_PORTS:,} ports", "limit")
    return tuple(HostPort(port) for first, last in ranges for port in range(first, last + 1))


def _numbered(replica: Pod, index: int) -> Pod:
    return replace(replica, env={"APPORTION_REPLICA": str(index), **replica.env})
