"""The cluster that a suite runs on, and what every scenario needs of it."""

import secrets
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

import trio

from apportion.agents import Client, SimulatedAgents, connect, simulate
from apportion.agents.concurrency import background
from apportion.bench.daemon_process import daemon_process
from apportion.bench.perf.schedulers import Scheduler, find_scheduler
from apportion.bench.perf.submitters import OfferSubmitter, PodSubmitter, Submitter
from apportion.bench.perf.suite import Suite
from apportion.proto.errors import Refusal
from apportion.proto.kube.schema import located
from apportion.proto.messages.pods import GetPolicies, Pod
from apportion.proto.messages.queries import AgentView
from apportion.proto.selectors import untolerated

_LEAST_CLEAN_UP_SECONDS = 120.0


class Lab:
    def __init__(self, suite: Suite, master: str, credentials: Mapping[str, Any], client: Client) -> None:
        self.suite = suite
        self.client = client
        self.name = f"perf-{secrets.token_hex(3)}"
        """Starts the name of all that the suite creates, so that it never meets anyone else's."""
        self.schedulers: dict[str, Scheduler] = {}
        self.stopping = False
        self._master = master
        self._credentials = credentials
        self._wait = trio.CancelScope()

    def stop(self) -> None:
        """End the case under way as if its time were up."""
        self.stopping = True
        self._wait.cancel()

    @contextmanager
    def at_most(self, seconds: float) -> Iterator[None]:
        self._wait = trio.move_on_after(0 if self.stopping else seconds)
        with self._wait:
            yield

    async def ready_nodes(self) -> dict[str, AgentView]:
        """Those that the suite's pods may use."""
        views = await self.client.agents()
        return {view.spec.id: view for view in views if _is_ready(view, self.suite.template)}

    @asynccontextmanager
    async def submitter(self, scheduler: Scheduler, role: str) -> AsyncIterator[Submitter]:
        """On a connection of its own. What it has submitted is removed on leaving, whatever has happened."""
        async with self._connect() as client, background() as nursery:
            if scheduler.policy:
                submitter: Submitter = PodSubmitter(client, role, scheduler.policy)
            else:
                submitter = OfferSubmitter(client, role, self.name, set(await self.ready_nodes()))
            await submitter.open(nursery)
            try:
                yield submitter
            finally:
                patience = max(self.suite.common.max_wait_seconds, _LEAST_CLEAN_UP_SECONDS)
                with trio.move_on_after(patience) as cleaning:
                    await submitter.clean_up()
            if cleaning.cancelled_caught:
                raise Refusal(
                    f"pods named {self.name}-* have not stopped after {patience:g} s", "unavailable"
                )

    def _connect(self) -> AbstractAsyncContextManager[Client]:
        return connect(self._master, **self._credentials)


@asynccontextmanager
async def open_lab(suite: Suite, master: str | None, credentials: Mapping[str, Any]) -> AsyncIterator[Lab]:
    cluster = suite.cluster
    async with AsyncExitStack() as stack:
        if master is None:
            options = ["--allocation-interval", str(cluster.allocation_interval_ms / 1000)]
            options += ["--seed", str(cluster.seed)]
            daemon = await stack.enter_async_context(
                daemon_process(*options, stored=cluster.state != "memory")
            )
            master, credentials = daemon.wire, {}
        client = await stack.enter_async_context(connect(master, **credentials))
        if (await client.clock()).manual:
            raise Refusal(f"the daemon at {master} has a manual clock, and a suite measures real time")
        lab = Lab(suite, master, credentials, client)
        policies = await client.call(GetPolicies())
        with located(str(suite.path)):
            lab.schedulers = {name: find_scheduler(name, policies) for name in suite.all_schedulers()}
        if cluster.nodes or not (await client.summary()).gauges["agents"]:
            nodes = suite.nodes(f"{lab.name}-node")
            fleet = SimulatedAgents(nodes, start_delay=cluster.start_delay_ms / 1000, seed=cluster.seed)
            await stack.enter_async_context(simulate(master, fleet, **credentials))
        yield lab


def _is_ready(view: AgentView, pod: Pod) -> bool:
    node = view.spec
    tolerated = all(each.effect == "PreferNoSchedule" for each in untolerated(node.taints, pod.tolerations))
    usable = view.connected and not (view.deactivated or node.cordoned)
    return usable and pod.node_selector.items() <= node.labels.items() and tolerated
