"""The whole bridge: watches feed our copy of the cluster, that feeds the daemon, and decisions go back."""

from collections.abc import Awaitable, Callable
from functools import partial

import structlog
import trio

from apportion.agents.client.client import Client
from apportion.agents.concurrency import background
from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import MISSING_RIGHT, Api, back_off, open_api
from apportion.agents.kube.api.kubeconfig import Access
from apportion.agents.kube.api.watch import Watch
from apportion.agents.kube.binding import Binder
from apportion.agents.kube.cluster import Cluster, Options
from apportion.agents.kube.conditions import Conditions
from apportion.agents.kube.events import Events
from apportion.agents.kube.mirror import Mirror
from apportion.agents.kube.preemption import Evictor
from apportion.agents.kube.rights import check_write_rights
from apportion.proto.errors import Refusal
from apportion.proto.messages.external import Decisions, GetShadowReport

_UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
_REPEAT_SECONDS = 60.0
_LOOK_SECONDS = 0.1
_TOTALS_SECONDS = 10.0
log = structlog.get_logger()


async def run_bridge(
    client: Client, access: Access, options: Options, until_leading: Callable[[], Awaitable[None]]
) -> None:
    """Runs until it is cancelled. Bad credentials or a missing right at the start raise a `Refusal`."""
    complain = _Complaints()
    async with open_api(access) as api, background() as nursery:
        if not options.shadow:
            await _check_rights(api, access, complain)
        cluster = Cluster(options)
        watches = await _follow(api, cluster, complain, nursery)
        api.on_denied = complain

        async def ready() -> None:
            while not (watches[kinds.POD].current and watches[kinds.NODE].current):
                await trio.sleep(_LOOK_SECONDS)
            await until_leading()

        events = Events(api, options.scheduler_name)
        conditions = Conditions(api, client, cluster, events)
        mirror = Mirror(cluster, client, conditions.follow)
        if options.shadow:
            nursery.start_soon(_log_shadow_totals, client)
        else:
            binder = Binder(api, cluster, mirror, events, ready, nursery)
            evictor = Evictor(api, cluster, mirror, events, binder, ready, nursery)
            client.listen(Decisions, lambda decisions: _carry_out(decisions, binder, evictor))
            nursery.start_soon(events.run, binder.is_busy)
            nursery.start_soon(conditions.run, binder.is_busy)
        await mirror.flush()
        counts = {"nodes": len(cluster.nodes.items), "pods": len(cluster.pods)}
        log.info("shadowing" if options.shadow else "scheduling", server=api.url, **counts)
        await mirror.run()


def _carry_out(decisions: Decisions, binder: Binder, evictor: Evictor) -> None:
    binder.add(decisions.bindings)
    for preemption in decisions.preemptions:
        evictor.add(preemption)


async def _log_shadow_totals(client: Client) -> None:
    compared = 0
    while True:
        await trio.sleep(_TOTALS_SECONDS)
        report = await client.call(GetShadowReport())
        if report.compared != compared:
            log.info("shadow totals", compared=(compared := report.compared), differed=report.differed)


async def _check_rights(api: Api, access: Access, complain: "_Complaints") -> None:
    for delay in back_off():
        try:
            await check_write_rights(api, access.source)
            return
        except Refusal as refusal:
            if refusal.code != "unavailable":
                raise
            complain(refusal)
        await trio.sleep(delay)


async def _follow(
    api: Api, cluster: Cluster, complain: "_Complaints", nursery: trio.Nursery
) -> dict[kinds.Kind, Watch]:
    """Returns once all is listed. One kind at a time, so that a missing right is named early."""
    watches = {}
    for kind, on_change in cluster.listeners():
        watch = watches[kind] = Watch(api, kind, on_change, **(_UNFINISHED if kind == kinds.POD else {}))
        watch.on_served = partial(cluster.hear_served, kind)
        nursery.start_soon(watch.run, complain)
        await watch.synced.wait()
    return watches


class _Complaints:
    """Logs each problem once a minute, however many watches meet it."""

    def __init__(self) -> None:
        self._logged_at: dict[str, float] = {}

    def __call__(self, problem: Refusal) -> None:
        now = trio.current_time()
        self._logged_at = {text: at for text, at in self._logged_at.items() if now - at < _REPEAT_SECONDS}
        # The rest of that message names the object, and would make each one new.
        cause = right[0] if (right := MISSING_RIGHT.search(str(problem))) else str(problem)
        if cause not in self._logged_at:
            self._logged_at[cause] = now
            (log.warning if problem.code == "unavailable" else log.error)("retrying", cause=cause)
