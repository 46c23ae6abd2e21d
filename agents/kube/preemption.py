"""Carrying out a preemption: the pod that waits is nominated, and each victim is marked and deleted."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice

import structlog
import trio

from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import Api, back_off
from apportion.agents.kube.binding import Binder
from apportion.agents.kube.cluster import Cluster
from apportion.agents.kube.events import Events, timestamp
from apportion.agents.kube.mirror import Mirror
from apportion.agents.kube.pods import KubePod
from apportion.proto.errors import Refusal
from apportion.proto.messages.external import Preemption

_TRIES = 6
log = structlog.get_logger()


class Evictor:
    def __init__(
        self,
        api: Api,
        cluster: Cluster,
        mirror: Mirror,
        events: Events,
        binder: Binder,
        ready: Callable[[], Awaitable[None]],
        nursery: trio.Nursery,
    ) -> None:
        self._api, self._cluster, self._mirror, self._events = api, cluster, mirror, events
        self._binder, self._ready, self._nursery = binder, ready, nursery

    def add(self, preemption: Preemption) -> None:
        victims = list(filter(None, map(self._mirror.pod_of, preemption.victims)))
        nominated = {pod: each.node for each in preemption.nominated if (pod := self._mirror.pod_of(each))}
        if len(victims) < len(preemption.victims) or not nominated:
            for pod in victims:  # The plan is out of date, so the daemon is to think again.
                self._cluster.touch(pod, again=True)
            return
        for pod in victims:
            if pod.node or pod.binding:
                pod.evicting = True
            else:
                self._binder.release(pod)
        self._nursery.start_soon(
            self._carry_out, [pod for pod in victims if pod.evicting], nominated, preemption.reason
        )

    async def _carry_out(self, victims: list[KubePod], nominated: dict[KubePod, str], reason: str) -> None:
        await self._ready()
        for pod, node in nominated.items() if victims else ():
            if pod.waits:
                with suppress(Refusal):  # It only informs. The daemon keeps the room either way.
                    await self._patch_status(pod, {"nominatedNodeName": node})
        for pod in victims:
            self._nursery.start_soon(self._evict, pod, reason)

    async def _evict(self, pod: KubePod, reason: str) -> None:
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{self._cluster.options.scheduler_name}: {reason}",
            "lastTransitionTime": timestamp(),
        }
        for delay in islice(back_off(), _TRIES):
            if pod.terminating or not self._cluster.is_current(pod):
                return
            try:
                await self._patch_status(pod, {"conditions": [condition]})
                await self._api.request("DELETE", kinds.POD.path(pod.id), {"preconditions": {"uid": pod.uid}})
                self._events.add(pod, "Preempted", reason)
                return
            except Refusal as refusal:
                cause = str(refusal)
            await trio.sleep(delay)
        log.warning("cannot evict", pod=pod.id, cause=cause)
        pod.evicting = False
        self._cluster.touch(pod, again=True)

    async def _patch_status(self, pod: KubePod, status: kinds.Object) -> None:
        patch = {"metadata": {"uid": pod.uid}, "status": status}
        await self._api.request("PATCH", f"{kinds.POD.path(pod.id)}/status", patch)
