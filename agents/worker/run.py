"""One run of a task: following its supervisor, and saying how it ended."""

import signal
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import trio

from apportion.agents.client.agent_tasks import LocalTask
from apportion.agents.concurrency import Bell
from apportion.agents.worker import cgroups
from apportion.agents.worker.folder import Cause, Record, RunFolder, Status
from apportion.agents.worker.launch import SANDBOX_VARIABLE
from apportion.agents.worker.processes import kill_strays
from apportion.proto.messages.agents import ReportedState
from apportion.proto.resources.amounts import UNITS_PER_BYTE

_WAKES_BEFORE_PAUSING = 8
_FLOOD_PAUSE_SECONDS = 0.005
"""Between looks at a task that writes a lot, which would otherwise keep the worker busy."""
_STRAY_PAUSE_SECONDS = 0.05


class Ending(NamedTuple):
    state: ReportedState
    message: str = ""
    reason: str = ""
    exit_code: int | None = None
    signal: int | None = None


class Run:
    def __init__(self, task: LocalTask, folder: RunFolder, record: Record | None = None) -> None:
        self.task = task
        self.folder = folder
        self.record = record
        """None until it is launched."""
        self.status = Status()
        self.stop_order: tuple[Cause, float | None] | None = None
        self.forgotten = False
        self.ended = False
        self.news = Bell()
        """Rings when it starts, writes or ends."""

    @property
    def memory_bytes(self) -> int:
        return self.task.spec.resources.quantities().get("mem", 0) // UNITS_PER_BYTE

    def stop(self, cause: Cause, grace: float | None = None) -> None:
        self.stop_order = cause, grace
        self.folder.order_stop(cause, grace)

    async def follow(self, on_start: Callable[[], None]) -> Ending:
        """Returns once all of its processes are gone."""
        if self.record is None:
            return Ending("killed", "it was stopped before it had started")
        await self._follow_supervisor(on_start)
        self.status = self.folder.status()
        group = Path(self.record.launch.cgroup) if self.record.launch.cgroup else None
        if self.status.code is None:
            await self._kill_strays(group)
        elif self.status.pid:
            on_start()
        ending = self._ending(bool(group and cgroups.ran_out_of_memory(group)))
        if group:
            cgroups.remove_group(group)
        return ending

    async def _follow_supervisor(self, on_start: Callable[[], None]) -> None:
        with suppress(FileNotFoundError), open(self.folder.open_news(), "rb", 0) as fifo:
            for wakes in count():
                if fifo.read(2**16) == b"":
                    return
                self.news.ring()
                if not self.status.pid and (status := self.folder.status()).pid:
                    self.status = status
                    on_start()
                elif wakes > _WAKES_BEFORE_PAUSING:
                    await trio.sleep(_FLOOD_PAUSE_SECONDS)
                await trio.lowlevel.wait_readable(fifo)

    async def _kill_strays(self, group: Path | None) -> None:
        if group:
            cgroups.kill_group(group)
        marker = f"{SANDBOX_VARIABLE}={self.folder.sandbox}"
        while await trio.to_thread.run_sync(kill_strays, self.status.pid, self.status.birth, marker):
            await trio.sleep(_STRAY_PAUSE_SECONDS)

    def _ending(self, out_of_memory: bool) -> Ending:
        code, stopped = self.status.code, self.status.stopped
        if code is None:
            how = "its supervisor was killed, or its machine restarted, and what was left of it was ended"
            return Ending("failed", how, "executor_terminated")
        if self.status.error:
            return Ending("failed", self.status.error, "container_launch_failed", code)
        result = (code, None) if code >= 0 else (None, -code)
        if out_of_memory or stopped == "memory":
            killer = "its cgroup's limit" if out_of_memory else "the worker's watchdog"
            how = f"it went over its {self.memory_bytes / 2**20:g} MiB of memory, and {killer} killed it"
            return Ending("failed", how, "container_limitation_memory", *result)
        if stopped == "time":
            how = f"it reached its max_runtime of {self.task.spec.max_runtime:g} s"
            return Ending("failed", how, "max_completion_time_reached", *result)
        how = f"it exited with code {code}" if code >= 0 else f"it was ended by {_signal_name(-code)}"
        if stopped:
            return Ending("killed", "its worker was stopped" if stopped == "shutdown" else how, "", *result)
        return (
            Ending("failed", how, "command_executor_failed", *result)
            if code
            else Ending("finished", "", "", 0)
        )


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
