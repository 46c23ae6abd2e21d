"""Takes each of a worker's tasks from the order to run it to its ending, with or without a connection."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial

import structlog
import trio
from msgspec.structs import replace

from apportion.agents.client.agent_tasks import AgentTasks, LocalTask
from apportion.agents.concurrency import Bell
from apportion.agents.worker import launch
from apportion.agents.worker.cgroups import TaskGroups
from apportion.agents.worker.folder import Record
from apportion.agents.worker.launcher import Launcher
from apportion.agents.worker.processes import over_their_memory
from apportion.agents.worker.run import Ending, Run
from apportion.agents.worker.settings import WorkerSettings
from apportion.agents.worker.work_dir import WorkDir
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import AgentTask, KillTask
from apportion.proto.messages.logs import LogPosition, Output, SendLogs

_GRACE_SECONDS = 3.0
"""For a task that names none, as in Mesos, and for one that the master no longer counts."""
_MEMORY_LOOK_SECONDS = 0.5
_LOOKS_OVER_MEMORY = 3

_log = structlog.get_logger()


class Runner:
    def __init__(
        self,
        settings: WorkerSettings,
        work_dir: WorkDir,
        devices: Sequence[str],
        groups: TaskGroups | None,
        launcher: Launcher,
        nursery: trio.Nursery,
    ) -> None:
        self.tasks = AgentTasks(self._start, self._kill, self._forget)
        self.changed = Bell()
        """Rings when there is something to report, and when a run ends."""
        self.user = launch.find_user(settings.user)
        self.daemon_host = ""
        """The daemon's machine, if that is another."""
        self._settings = settings
        self._work_dir = work_dir
        self._devices = devices
        self._groups = groups
        self._launcher = launcher
        self._nursery = nursery
        self._live: dict[str, Run] = {}
        """The runs that have not ended, by the name of their folder."""
        self._closed = False

    def __len__(self) -> int:
        return len(self._live)

    def take_back(self) -> None:
        """Carry on with the runs that an earlier worker left, whether or not they still run."""
        for folder, record in self._work_dir.recover():
            task = replace(record.task, state="running" if folder.status().pid else "staging")
            self._add(Run(self.tasks.adopt(self._settings.name, task), folder, record))

    async def stop_all(self, grace: float | None = None) -> None:
        """Start nothing more, and return when every task has ended."""
        self._closed = True
        for run in self._live.values():
            run.stop("shutdown", grace)
        while self._live:
            await self.changed.next_ring().wait()

    async def output(self, order: SendLogs) -> Output:
        read = order.read
        folder = self._work_dir.folder(read.framework_id or "", read.task_id, order.run)
        output = Output(next=read.position if read.position.run == order.run else LogPosition(run=order.run))
        tail = read.tail
        with trio.move_on_after(read.wait):
            while True:
                run = self._live.get(folder.path.name)
                if run is None or run.record:
                    output, tail = folder.read_output(output.next, tail), None
                if run is None or output.stdout or output.stderr or output.error:
                    return replace(output, ended=run is None and not output.more)
                await run.news.next_ring().wait()
        return output

    async def watch_memory(self) -> None:
        """Where there are no cgroups: kill a task that is over its memory several times in a row."""
        strikes: Counter[int] = Counter()
        while True:
            await trio.sleep(_MEMORY_LOOK_SECONDS)
            runs = {run.status.supervisor: run for run in self._live.values() if run.status.pid}
            limits = {supervisor: run.memory_bytes for supervisor, run in runs.items() if run.memory_bytes}
            over = await trio.to_thread.run_sync(over_their_memory, limits) if limits else ()
            strikes = Counter({supervisor: strikes[supervisor] + 1 for supervisor in over})
            for supervisor, count in strikes.items():
                if count >= _LOOKS_OVER_MEMORY:
                    runs[supervisor].stop("memory", 0)

    def _start(self, task: LocalTask) -> None:
        self._add(run := Run(task, self._work_dir.folder(task.framework_id, task.spec.task_id, task.run)))
        if self._closed:
            run.stop("shutdown")

    def _kill(self, task: LocalTask, order: KillTask) -> None:
        task.handle.stop("kill", order.grace_seconds)

    def _forget(self, task: LocalTask) -> None:
        run: Run = task.handle
        run.forgotten = True
        if not run.ended:
            run.stop("kill", _GRACE_SECONDS)
        elif run.record:
            self._work_dir.retire(run.folder)

    def _add(self, run: Run) -> None:
        run.task.handle = self._live[run.folder.path.name] = run
        self._nursery.start_soon(self._see_through, run)

    async def _see_through(self, run: Run) -> None:
        try:
            if run.record is None:
                await self._launch(run)
            ending = await run.follow(partial(self._started, run))
        except Refusal as refusal:
            ending = Ending("failed", str(refusal), "container_launch_failed")
        except OSError as error:
            run.stop("kill", 0)
            ending = Ending(
                "failed", f"its worker cannot run it: {error.strerror}", "container_launch_failed"
            )
        _log.debug("task ended", task=run.task.spec.task_id, state=ending.state, message=ending.message)
        self.tasks.change(run.task, *ending)
        run.ended = True
        self._live.pop(run.folder.path.name, None)
        if run.forgotten and run.record:
            self._work_dir.retire(run.folder)
        run.news.ring()
        self.changed.ring()

    def _started(self, run: Run) -> None:
        if run.task.state == "staging":
            self.tasks.change(run.task, "running")
            self.changed.ring()

    async def _launch(self, run: Run) -> None:
        # The master hands out a forgotten task's GPUs at once, while that task may still be stopping.
        while run.task.spec.resources.amount("gpus") and any(
            other.forgotten and other.record and other.record.gpus for other in self._live.values()
        ):
            await self.changed.next_ring().wait()
        if run.stop_order:
            return
        record = self._record(run)
        run.folder.create(record, self.user)
        run.record = record
        await self._launcher.supervise(run.folder)
        if run.stop_order:  # There was no supervisor to hear it.
            run.stop(*run.stop_order)

    def _record(self, run: Run) -> Record:
        task, spec = run.task, run.task.spec
        program, argv = launch.command_line(spec)
        held = (gpu for other in self._live.values() if other.record for gpu in other.record.gpus)
        gpus = launch.choose_gpus(spec, self._devices, held)
        name, cpus = run.folder.path.name, spec.resources.amount("cpus")
        how = launch.Launch(
            program,
            argv,
            launch.environment(task, self.user, run.folder.sandbox, gpus, self.daemon_host),
            spec.workdir,
            user=self.user if self.user.uid != os.geteuid() else None,
            cgroup=str(self._groups.create(name, cpus, run.memory_bytes)) if self._groups else "",
            grace=_GRACE_SECONDS if spec.grace_seconds is None else spec.grace_seconds,
            max_runtime=spec.max_runtime,
            log_bytes=self._settings.log_bytes,
        )
        return Record(AgentTask(task.framework_id, task.role, spec), gpus, how)
