"""A suite's cluster as a daemon of ours, with simulated nodes unless it has its own."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import trio
from msgspec.structs import replace

from apportion.agents import Client, SimulatedAgents, connect, simulate
from apportion.agents.concurrency import background
from apportion.bench.daemon_process import daemon_process
from apportion.bench.perf.daemon_submitters import DaemonSubmitter, OfferSubmitter, PodSubmitter
from apportion.bench.perf.lab import Lab, ReadyNode, admits
from apportion.bench.perf.schedulers import Scheduler, find_scheduler
from apportion.bench.perf.suite import Suite
from apportion.proto.errors import Refusal
from apportion.proto.kube.schema import located
from apportion.proto.messages.pods import GetPolicies


class DaemonLab(Lab):
    caveat = "These are Apportion's own policies. Neither YuniKorn nor kube-scheduler was run."

    def __init__(self, suite: Suite, master: str, credentials: Mapping[str, Any], client: Client) -> None:
        super().__init__(suite)
        self.client = client
        self._master = master
        self._credentials = credentials

    def why_lost(self) -> str:
        return self.client.why_closed

    async def ready_nodes(self) -> list[ReadyNode]:
        return [
            ReadyNode(view.spec.id, view.total, view.used)
            for view in await self.client.agents()
            if view.connected
            and not (view.deactivated or view.spec.external)
            and admits(view.spec, self.suite.template)
        ]

    @asynccontextmanager
    async def submitter(self, scheduler: Scheduler, role: str) -> AsyncIterator[DaemonSubmitter]:
        async with connect(self._master, **self._credentials) as client, background() as nursery:
            if scheduler.policy:
                submitter: DaemonSubmitter = PodSubmitter(client, role, scheduler.policy)
            else:
                submitter = OfferSubmitter(
                    client, role, self.name, {node.name for node in await self.ready_nodes()}
                )
            await submitter.open(nursery)
            try:
                yield submitter
            finally:
                with trio.move_on_after(self.clean_up_seconds) as cleaning:
                    await submitter.clean_up()
            if cleaning.cancelled_caught:
                raise Refusal(
                    f"pods named {self.name}-* have not stopped after {self.clean_up_seconds:g} s",
                    "unavailable",
                )

    async def warm_up(self) -> None:
        """A daemon prepares its placer at the first pod, which would count against the first scheduler."""
        for scheduler in [each for each in self.schedulers.values() if each.policy][:1]:
            async with self.submitter(scheduler, self.suite.role) as submitter:
                await submitter.submit(
                    [[replace(self.suite.template, name=f"{self.name}-first", replicas=1)]]
                )


@asynccontextmanager
async def open_daemon_lab(
    suite: Suite, master: str | None, credentials: Mapping[str, Any]
) -> AsyncIterator[Lab]:
    cluster, place = suite.cluster, f"The daemon at {master}"
    async with AsyncExitStack() as stack:
        if master is None:
            options = ["--allocation-interval", str(cluster.allocation_interval_ms / 1000)]
            options += ["--seed", str(cluster.seed)]
            daemon = await stack.enter_async_context(
                daemon_process(*options, stored=cluster.state != "memory")
            )
            master, credentials, place = daemon.wire, {}, f"A daemon of its own, with {cluster.state} state,"
        client = await stack.enter_async_context(connect(master, **credentials))
        if (await client.clock()).manual:
            raise Refusal(f"the daemon at {master} has a manual clock, and a suite measures real time")
        lab = DaemonLab(suite, master, credentials, client)
        lab.place, policies = place, await client.call(GetPolicies())
        with located(str(suite.path)):
            lab.schedulers = {name: find_scheduler(name, policies) for name in suite.all_schedulers()}
        if cluster.nodes or not (await client.summary()).gauges["agents"]:
            nodes = suite.nodes(f"{lab.name}-node")
            fleet = SimulatedAgents(nodes, start_delay=cluster.start_delay_ms / 1000, seed=cluster.seed)
            await stack.enter_async_context(simulate(master, fleet, **credentials))
        await lab.warm_up()
        yield lab
