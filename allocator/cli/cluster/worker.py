"""`apportion worker`."""

import ipaddress
import os
import socket
import sys
from functools import partial
from pathlib import Path
from urllib.parse import quote

from apportion.agents.concurrency import background
from apportion.agents.worker.settings import WorkerSettings
from apportion.allocator.cli.common import options
from apportion.allocator.cli.common.connection import (
    WAIT_SECONDS,
    Connection,
    run_interruptibly,
    until_interrupted,
)
from apportion.allocator.cli.common.options import Flag, Repeatable, Text
from apportion.allocator.daemon.logs import Level, configure_logging, log
from apportion.proto.addresses import split_address
from apportion.proto.errors import Refusal
from apportion.proto.names import check_id


def worker(
    *,
    name: str | None = None,
    resources: Text = "",
    label: Repeatable = (),
    taint: Repeatable = (),
    attribute: Repeatable = (),
    address: str | None = None,
    user: str | None = None,
    work_dir: Path | None = None,
    cgroup: Path | None = None,
    max_log_mib: float = 100,
    keep_for: str = "7d",
    keep_mib: float | None = None,
    keep_tasks: Flag = False,
    allow_unauthenticated: Flag = False,
    allow_plaintext: Flag = False,
    wait: float = WAIT_SECONDS,
    log_level: Level = "info",
    connection: Connection = Connection(),
) -> None:
    """Offer this machine to a daemon, and run its tasks as processes.

    Whoever may submit work can run anything here, so the daemon must have credentials: see `apportion
    init`. Ctrl-C or SIGTERM ends the tasks and leaves the cluster. If the worker dies they run on, and
    the next worker with its name takes them back.

    Args:
        name: The node's name: the host's unless told.
        resources: Replaces or adds to what is found, as in `mem:65536;gpus:0;licences:2`.
        label: KEY=VALUE, which pods select on. Repeatable.
        taint: KEY=VALUE:EFFECT or KEY:EFFECT, which keeps pods away. Repeatable.
        attribute: NAME=VALUE, which offers carry. Repeatable.
        address: Where other machines reach its tasks: the address that reaches the daemon, unless told.
        user: Whom tasks run as, if the worker is root: `nobody` unless told.
        work_dir: Holds tasks' directories and output: `/var/lib/apportion-worker/NAME` for root, and
            otherwise `~/.local/state/apportion-worker/NAME`.
        cgroup: The delegated cgroup in which to make tasks' groups: the worker's own unless told.
        max_log_mib: How much of the end of each task's standard output is kept, and as much of its error.
        keep_for: How long an ended task's directory is kept.
        keep_mib: The most that ended tasks' directories may hold: a quarter of the disk unless told.
        keep_tasks: When stopped, leave the tasks running for the next worker, as for an upgrade.
        allow_unauthenticated: Serve a daemon that has no credentials.
        allow_plaintext: Connect beyond loopback without TLS.
        wait: Seconds to wait for a daemon that is not up yet.
        log_level: The least that is logged, on standard error.
    """
    if sys.platform != "linux":
        raise Refusal("a worker runs only on Linux")
    name = socket.gethostname() if name is None else name
    check_id(name, "--name")
    if not 0 < max_log_mib <= 2**30 or not 0 <= (keep_mib or 0) <= 2**40:
        raise Refusal("--max-log-mib must be above 0, and --keep-mib cannot be below it")
    settings = WorkerSettings(
        name=name,
        work_dir=(work_dir or _default_work_dir(name)).expanduser(),
        resources=resources,
        attributes=options.read_attributes(attribute),
        labels=options.read_labels(label),
        taints=options.read_taints(taint),
        address=address,
        user=user,
        cgroup=cgroup,
        log_bytes=max(1, round(max_log_mib * 2**20)),
        keep_seconds=options.read_duration(keep_for),
        keep_bytes=None if keep_mib is None else round(keep_mib * 2**20),
        allow_unauthenticated=allow_unauthenticated,
        may_leave_loopback=bool(connection.tls or connection.ca_file or allow_plaintext),
    )
    if not settings.may_leave_loopback:
        _check_loopback(connection.master)
    configure_logging(log_level)
    run_interruptibly(partial(_work, settings, connection, wait, keep_tasks))


async def _work(settings: WorkerSettings, connection: Connection, wait: float, keep_tasks: bool) -> None:
    from apportion.agents.worker.worker import open_worker  # It loads only on Linux.

    async with open_worker(settings) as worker, background() as nursery:
        # Tasks that were taken back need looking after, however long the daemon is away.
        nursery.start_soon(worker.serve, connection.dial(float("inf") if len(worker.runner) else wait))
        if not await until_interrupted(worker.removed.wait) and keep_tasks:
            return log("info", "stopping", tasks_left_running=len(worker.runner))
        log("info", "stopping", tasks_to_end=len(worker.runner))
        if not await until_interrupted(worker.leave):
            await worker.leave(grace=0)
    return None


def _default_work_dir(name: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state") if os.geteuid() else Path("/var/lib")
    return state / "apportion-worker" / quote(name, safe="").replace("..", "%2E%2E")


def _check_loopback(masters: str) -> None:
    """Before connecting, since the secret is the first thing to be sent."""
    for master in filter(str.strip, masters.split(",")):
        try:
            found = socket.getaddrinfo(*split_address(master), type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            found = []
        if not (found and all(ipaddress.ip_address(each[4][0]).is_loopback for each in found)):
            raise Refusal(
                f"{master.strip()} is beyond loopback, where whoever is on the way could run anything here. "
                "Use TLS, with --ca-file and the certificate from `apportion init`, or give --allow-plaintext"
            )
