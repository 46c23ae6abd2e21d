"""Saying on each waiting pod why it waits, in the condition that `kubectl describe` and autoscalers read."""

from collections.abc import Callable
from contextlib import suppress

import trio

from apportion.agents.client.client import Client
from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import Api
from apportion.agents.kube.api.kinds import Object
from apportion.agents.kube.cluster import Cluster
from apportion.agents.kube.events import Events, timestamp
from apportion.agents.kube.pods import KubePod
from apportion.proto.errors import Refusal
from apportion.proto.messages.external import WhyPending

_FIRST_SECONDS = 0.25
_LONGEST_SECONDS = 30.0
_BATCH = 50
_WRITERS = 4


class Conditions:
    """Each pod is asked about soon after it comes, and then less and less often."""

    def __init__(self, api: Api, client: Client, cluster: Cluster, events: Events) -> None:
        self._api, self._client, self._cluster, self._events = api, client, cluster, events
        self._due: dict[KubePod, tuple[float, float]] = {}
        """When to ask next, and the pause before that."""
        self._writers = trio.Semaphore(_WRITERS)

    def follow(self, pod: KubePod) -> None:
        self._due[pod] = trio.current_time() + _FIRST_SECONDS, _FIRST_SECONDS

    async def run(self, binding: Callable[[], bool]) -> None:
        while True:
            await trio.sleep(_FIRST_SECONDS)
            now = trio.current_time()
            due = sorted(
                (pause, place, pod) for place, (pod, (at, pause)) in enumerate(self._due.items()) if at <= now
            )
            pods = [pod for _, _, pod in due if self._still_waits(pod)]
            # A few at a time, newcomers first, and fewer while there are pods to bind.
            for start in range(0, min(len(pods), _BATCH if binding() else 20 * _BATCH), _BATCH):
                with suppress(Refusal):  # The daemon logs its own faults, and they are asked about again.
                    await self._explain(pods[start : start + _BATCH])

    def _still_waits(self, pod: KubePod) -> bool:
        """The API server itself says so of a pod with scheduling gates."""
        if not (waits := self._cluster.is_current(pod) and pod.waits and not pod.gated):
            del self._due[pod]
        return waits

    async def _explain(self, pods: list[KubePod]) -> None:
        for pod in pods:
            pause = min(2 * self._due[pod][1], _LONGEST_SECONDS)
            self._due[pod] = trio.current_time() + pause, pause
        reasons = await self._client.call(WhyPending([pod.id for pod in pods]))
        clearing = self._nodes_being_cleared() if any(pod.nominated for pod in pods) else set()
        async with trio.open_nursery() as nursery:
            for pod in pods:
                lapsed = bool(pod.nominated) and pod.nominated not in clearing
                if pod.id in reasons and (lapsed or reasons[pod.id] != pod.unschedulable):
                    nursery.start_soon(self._write, pod, reasons[pod.id], lapsed)

    def _nodes_being_cleared(self) -> set[str]:
        return {pod.node for pod in self._cluster.pods.values() if pod.terminating or pod.evicting}

    async def _write(self, pod: KubePod, message: str, lapsed: bool) -> None:
        async with self._writers:
            if not pod.waits:
                return
            condition = {
                "type": "PodScheduled",
                "status": "False",
                "reason": "Unschedulable",
                "message": message,
            }
            if pod.unschedulable is None:
                condition["lastTransitionTime"] = timestamp()
            status: Object = {"conditions": [condition]} | ({"nominatedNodeName": None} if lapsed else {})
            # The version keeps this from landing on a pod that has been bound since.
            patch = {"metadata": {"resourceVersion": pod.version}, "status": status}
            is_news = message != pod.unschedulable
            with suppress(Refusal):  # It is asked about again.
                await self._api.request("PATCH", f"{kinds.POD.path(pod.id)}/status", patch)
                if is_news:
                    self._events.add(pod, "FailedScheduling", message)
