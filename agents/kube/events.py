"""Events about pods. They are written behind the bindings and at a limited rate, and may be dropped."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import trio

from apportion.agents.concurrency import Bell
from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import Api
from apportion.agents.kube.pods import KubePod
from apportion.proto.errors import Refusal

_PER_SECOND = 50
_PER_SECOND_WHILE_BINDING = 2
_MOST_WAITING = 5_000
_LONGEST_MESSAGE = 1_000


def timestamp(seconds: float | None = None) -> str:
    return datetime.fromtimestamp(seconds or time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class _Event(NamedTuple):
    pod: KubePod
    type: str
    reason: str
    message: str
    nanoseconds: int


class Events:
    def __init__(self, api: Api, scheduler_name: str) -> None:
        self._api, self._component = api, scheduler_name
        self._urgent: deque[_Event] = deque(maxlen=_MOST_WAITING)
        self._routine: deque[_Event] = deque(maxlen=_MOST_WAITING)
        self._added = Bell()

    def add(self, pod: KubePod, reason: str, message: str) -> None:
        kind = "Warning" if reason.startswith("Failed") else "Normal"
        queue = self._routine if reason == "Scheduled" else self._urgent
        queue.append(_Event(pod, kind, reason, message[:_LONGEST_MESSAGE], time.time_ns()))
        self._added.ring()

    async def run(self, binding: Callable[[], bool]) -> None:
        while True:
            while not (self._urgent or self._routine):
                await self._added.next_ring().wait()
            await trio.sleep(1 / (_PER_SECOND_WHILE_BINDING if binding() else _PER_SECOND))
            with suppress(Refusal):
                await self._write((self._urgent or self._routine).popleft())

    async def _write(self, event: _Event) -> None:
        name, namespace, when = (
            event.pod.spec.name,
            event.pod.spec.namespace,
            timestamp(event.nanoseconds / 1e9),
        )
        pod = {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": event.pod.uid}
        body = {
            "metadata": {"name": f"{name[:200].rstrip('.-')}.{event.nanoseconds:x}"},
            "involvedObject": pod,
            "type": event.type,
            "reason": event.reason,
            "message": event.message,
            "source": {"component": self._component},
            "firstTimestamp": when,
            "lastTimestamp": when,
            "count": 1,
        }
        await self._api.request("POST", kinds.EVENT.path(f"{namespace}/"), body)
