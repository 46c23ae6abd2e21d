"""`apportion serve` in a process of its own, on free ports, with its state in a folder that goes with it."""

import json
import signal
import subprocess
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import trio

from apportion.agents.concurrency import background
from apportion.proto.errors import Refusal

_START_SECONDS = 60.0
_STOP_SECONDS = 30.0


@dataclass
class DaemonProcess:
    process: trio.Process
    wire: str = ""
    http: str = ""
    last_lines: deque[str] = field(default_factory=lambda: deque(maxlen=5))

    @asynccontextmanager
    async def profiling(self, wanted: bool) -> AsyncIterator[None]:
        """Only for a daemon that was started with `profiles`."""
        if wanted:
            await self._signal_and_wait(signal.SIGUSR1)
        yield
        if wanted:
            await self._signal_and_wait(signal.SIGUSR2)

    async def _signal_and_wait(self, number: signal.Signals) -> None:
        assert self.process.stdout
        self.process.send_signal(number)
        await self.process.stdout.receive_some(1)


@asynccontextmanager
async def daemon_process(
    *options: str, stored: bool = True, profiles: Path | None = None
) -> AsyncIterator[DaemonProcess]:
    module = [f"{__package__}.profiled", str(profiles)] if profiles else ["apportion.allocator.cli"]
    command = [sys.executable, "-P", "-m", *module, "serve", "--wire-port", "0"]
    with TemporaryDirectory(prefix="apportion-") as folder:
        process = await trio.lowlevel.open_process(
            [*command, "--state", str(Path(folder, "apportion.db")) if stored else "memory", *options],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if profiles else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        daemon, started = DaemonProcess(process), trio.Event()
        try:
            async with background() as nursery:
                nursery.start_soon(_follow_log, daemon, started)
                with trio.move_on_after(_START_SECONDS):
                    await started.wait()
                if not daemon.wire:
                    raise Refusal(f"the daemon did not start: {' '.join(daemon.last_lines)}", "unavailable")
                yield daemon
        finally:
            await _stop(process)


async def _follow_log(daemon: DaemonProcess, started: trio.Event) -> None:
    """To its end, or the daemon would block on a full pipe."""
    assert daemon.process.stderr
    unfinished = b""
    async for data in daemon.process.stderr:
        *lines, unfinished = (unfinished + data).split(b"\n")
        for line in lines:
            daemon.last_lines.append(line.decode(errors="replace"))
            if not started.is_set() and line.startswith(b"{") and "wire" in (entry := json.loads(line)):
                daemon.wire, daemon.http = entry["wire"], entry["http"] or ""
                started.set()
    started.set()


async def _stop(process: trio.Process) -> None:
    assert process.stderr
    with trio.CancelScope(shield=True):
        process.terminate()
        async with process.stderr:
            with trio.move_on_after(_STOP_SECONDS):
                async for _ in process.stderr:
                    pass
        if process.stdout:
            await process.stdout.aclose()
        process.kill()
        await process.wait()
