"""The worker as the daemon sees it: registering, hearing orders, and reporting."""

import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

import structlog
import trio
from msgspec.structs import replace

from apportion.agents.client.client import Client
from apportion.agents.client.reconnecting import Dial, stay_connected
from apportion.agents.concurrency import background
from apportion.agents.worker import machine
from apportion.agents.worker.cgroups import TaskGroups
from apportion.agents.worker.launch import is_loopback
from apportion.agents.worker.launcher import Launcher
from apportion.agents.worker.runner import Runner
from apportion.agents.worker.settings import WorkerSettings
from apportion.agents.worker.work_dir import WorkDir
from apportion.proto.addresses import split_address
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import (
    AgentEvent,
    AgentRemoved,
    AgentSpec,
    RegisterAgents,
    Registration,
    UnregisterAgents,
    UpdateAgent,
)
from apportion.proto.messages.logs import DeliverLogs, SendLogs, ServeLogs

ENFORCEMENT = "apportion/enforcement"
"""An attribute and a label of each worker: `cgroups`, or `watchdog` where only memory is watched."""

_FAREWELL_SECONDS = 5.0
_LAST_OUTPUT_SECONDS = 0.25

_log = structlog.get_logger()


class Worker:
    def __init__(self, settings: WorkerSettings, spec: AgentSpec, work_dir: WorkDir, runner: Runner) -> None:
        self.runner = runner
        self.removed = trio.Event()
        """Set once the daemon has taken this worker out of the cluster."""
        self._settings = settings
        self._spec = spec
        self._work_dir = work_dir
        self._client: Client | None = None
        self._log_orders: list[SendLogs] = []

    async def serve(self, dial: Dial) -> None:
        """Stay in the cluster, through restarts of the daemon. Returns if the daemon removes this worker."""
        await stay_connected(dial, self._serve, self._join)

    async def leave(self, grace: float | None = None) -> None:
        """End every task, report that, and leave the cluster. `serve` must run meanwhile."""
        self._spec = replace(self._spec, cordoned=True)
        await self._say_if_connected(UpdateAgent(self._spec))
        if len(self.runner):
            await self.runner.stop_all(grace)
            await trio.sleep(_LAST_OUTPUT_SECONDS)
        await self._say_if_connected(UnregisterAgents([self._spec.id]))

    async def _say_if_connected(self, command: UpdateAgent | UnregisterAgents) -> None:
        if (client := self._client) and not self.removed.is_set():
            with trio.move_on_after(_FAREWELL_SECONDS), suppress(Refusal):
                await self._report(client)
                await client.call(command)

    async def _join(self, client: Client) -> None:
        self._check_trust(client)
        local = is_loopback(client.local_address)
        self.runner.daemon_host = "" if local else split_address(client.address)[0]
        self._log_orders = []
        client.listen(AgentEvent, self._hear)
        client.listen(SendLogs, lambda order: self._log_orders.append(order))
        await client.call(ServeLogs())
        spec = self._spec = replace(self._spec, address=self._settings.address or client.local_address)
        self.runner.tasks.take_reports()  # The registration says all that they would.
        returning = self._work_dir.registered_as == spec.id
        tasks = self.runner.tasks.on(spec.id)
        await client.call(RegisterAgents([Registration(spec, tasks, returning, wants_runs=True)]))
        if not self.removed.is_set():
            self._work_dir.note_registered(True)
            _log.info("registered", name=spec.id, resources=str(spec.resources), daemon=client.address)

    def _check_trust(self, client: Client) -> None:
        if not (client.welcome and client.welcome.authenticated) and not self._settings.allow_unauthenticated:
            raise Refusal(
                f"the daemon at {client.address} has no credentials, so whoever can reach it could run "
                "anything on this machine. Make some with `apportion init`, or give --allow-unauthenticated",
                "unauthenticated",
            )
        if not (self._settings.may_leave_loopback or is_loopback(client.local_address)):
            raise Refusal(f"the leader, {client.address}, is beyond loopback: use TLS, or --allow-plaintext")

    async def _serve(self, client: Client) -> None:
        self._client = client
        async with background() as nursery:
            nursery.start_soon(self._report_forever, client)
            while not self.removed.is_set():
                if client.why_closed:
                    raise Refusal(client.why_closed, "unavailable")
                while self._log_orders:
                    nursery.start_soon(self._send_logs, client, self._log_orders.pop())
                await client.arrivals.next_ring().wait()

    def _hear(self, event: AgentEvent) -> None:
        if isinstance(event, AgentRemoved):
            _log.info("removed", why=event.message)
            self.removed.set()
            self._work_dir.note_registered(False)
            self.runner.tasks.drop_agent(event.agent_id)
        else:
            self.runner.tasks.hear(event)

    async def _report_forever(self, client: Client) -> None:
        while True:
            changed = self.runner.changed.next_ring()
            await self._report(client)
            await changed.wait()

    async def _report(self, client: Client) -> None:
        for reports in self.runner.tasks.take_reports():
            await client.send(reports)

    async def _send_logs(self, client: Client, order: SendLogs) -> None:
        await client.send(DeliverLogs(order.ticket, await self.runner.output(order)))


@asynccontextmanager
async def open_worker(settings: WorkerSettings) -> AsyncIterator[Worker]:
    """A worker that has taken back its earlier tasks. When the block ends, its tasks run on."""
    with WorkDir(settings.work_dir, settings.name, settings.keep_seconds, settings.keep_bytes) as work_dir:
        found = machine.discover(work_dir.path, settings.resources)
        groups = _task_groups(settings)
        enforcement = {ENFORCEMENT: "cgroups" if groups else "watchdog"}
        labels = found.labels | enforcement | settings.labels
        attributes = {**enforcement, **settings.attributes}
        spec = AgentSpec(settings.name, found.resources, "", attributes, labels, settings.taints)
        with closing(Launcher()) as launcher:
            # The worker holds a file open for each task. They keep the limit that the launcher started with.
            most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
            async with background() as nursery:
                runner = Runner(settings, work_dir, found.devices, groups, launcher, nursery)
                runner.take_back()
                if closed := work_dir.closed_to(runner.user.uid):
                    _log.warning("tasks cannot reach their directories by path", closed=str(closed))
                _log.info("started", work_dir=str(work_dir.path), user=runner.user.name, tasks=len(runner))
                nursery.start_soon(work_dir.cleaner.clear_forever)
                if groups is None:
                    nursery.start_soon(runner.watch_memory)
                yield Worker(settings, spec, work_dir, runner)


def _task_groups(settings: WorkerSettings) -> TaskGroups | None:
    try:
        return TaskGroups(settings.cgroup)
    except Refusal as refusal:
        if settings.cgroup:
            raise Refusal(f"--cgroup: {refusal}") from None
        instead = "CPU is not limited, and a task that stays over its memory is killed"
        _log.warning("cannot use cgroups", cause=str(refusal), instead=instead)
        return None
