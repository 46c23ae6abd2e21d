"""Real processes: a daemon and a worker set up by `apportion init`, with TLS and the default store."""

import os
import ssl
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import trio

from apportion.agents import Client, connect, submit_pods
from apportion.bench.cases.meter import Figures, Meter, format_number, format_seconds
from apportion.bench.daemon_process import daemon_process
from apportion.proto.errors import Refusal
from apportion.proto.messages.pods import CountPods, Pod
from apportion.proto.resources import Resources

_APPORTION = [sys.executable, "-P", "-m", "apportion.allocator.cli"]
_FIRST_LINE_ROUNDS = 7
_AT_ONCE = 16
_LOOK_SECONDS = 0.05


async def worker(meter: Meter, processes: int) -> Figures:
    with TemporaryDirectory(prefix="apportion-") as name:
        folder = Path(name)
        await trio.run_process([*_APPORTION, "init", name, "--host", "localhost"], capture_stdout=True)
        files = {"--credentials": "credentials.toml", "--tls-cert": "cert.pem", "--tls-key": "key.pem"}
        options = (f"{flag}={folder / file}" for flag, file in files.items())
        async with daemon_process(*options, profiles=meter.profiles) as daemon:
            secret = (folder / "admin.secret").read_text().strip()
            tls = ssl.create_default_context(cafile=folder / "cert.pem")
            async with (
                connect(daemon.wire, principal="admin", secret=secret, tls=tls) as client,
                _worker_process(client, daemon.wire, folder),
            ):
                first_line = await _first_line_s(meter, _signed_in("admin", daemon.wire, folder))
                async with daemon.profiling(meter.is_profiled("processes")):
                    rate = await _processes_per_s(meter, client, processes)
    return {"first_line_s": first_line, "processes_per_s": rate}


async def _first_line_s(meter: Meter, signed_in: list[str]) -> float:
    """From starting `apportion run`, Python's start-up included, to reading the job's first line."""
    command = [*_APPORTION, "run", *signed_in, "--", "echo", "hello"]
    for _ in range(_FIRST_LINE_ROUNDS):
        with meter.timed("first_line"):
            run = await trio.lowlevel.open_process(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            assert run.stdout
            line = await run.stdout.receive_some()
        async with run.stdout:
            if (await run.wait(), line) != (0, b"hello\n"):
                raise Refusal(f"`apportion run` printed {line!r} and exited with {run.returncode}")
    median = meter.median("first_line")
    times = (
        f"{format_seconds(median)} at the median, and {format_seconds(max(meter.laps['first_line']))} at most"
    )
    meter.say(f"From `apportion run` to the first line of output took {times}")
    return median


async def _processes_per_s(meter: Meter, client: Client, count: int) -> float:
    """From submitting them all until the daemon has every ending."""
    with meter.timed("processes") as lap:
        await submit_pods(client, [Pod("true", Resources.parse("cpus:1"), argv=("true",), replicas=count)])
        while (counts := await client.call(CountPods()))["pending"] + counts["bound"] + counts["running"]:
            await trio.sleep(_LOOK_SECONDS)
    if failed := counts["failed"] + counts["killed"] + counts["lost"]:
        raise Refusal(f"{failed} of the processes did not finish")
    rate = count / lap.seconds
    meter.say(f"{count} processes ran, {_AT_ONCE} at a time, in {lap}: {format_number(rate)} a second")
    return rate


@asynccontextmanager
async def _worker_process(client: Client, master: str, folder: Path) -> AsyncIterator[None]:
    options = [
        "--work-dir",
        str(folder / "work"),
        "--resources",
        f"cpus:{_AT_ONCE}",
        "--user",
        str(os.geteuid()),
    ]
    command = [*_APPORTION, "worker", *_signed_in("worker", master, folder), *options, "--log-level", "error"]
    process = await trio.lowlevel.open_process(command, stdin=subprocess.DEVNULL)
    try:
        while not await client.agents():
            if process.poll() is not None:
                raise Refusal("the worker did not start", "unavailable")
            await trio.sleep(_LOOK_SECONDS)
        yield
    finally:
        with trio.CancelScope(shield=True):
            process.terminate()
            await process.wait()


def _signed_in(principal: str, master: str, folder: Path) -> list[str]:
    files = [f"--secret-file={folder / principal}.secret", f"--ca-file={folder / 'cert.pem'}"]
    return ["--master", master, "--principal", principal, *files]
