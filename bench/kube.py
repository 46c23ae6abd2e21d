"""Putting load on a Kubernetes API server: simulated nodes, and many requests at once."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import trio

from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import Api
from apportion.proto.errors import lone_error
from apportion.proto.kube.writing import write_node
from apportion.proto.messages.agents import AgentSpec

_T = TypeVar("_T")
_AT_ONCE = 16
WITHOUT_GRACE = {"gracePeriodSeconds": 0}
"""The options of a deletion that waits for no kubelet."""


async def for_each(items: Iterable[_T], request: Callable[[_T], Awaitable[object]]) -> None:
    """In order, several at a time. The first error ends it."""
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await request(item)

    with lone_error():
        async with trio.open_nursery() as nursery:
            for _ in range(_AT_ONCE):
                nursery.start_soon(work)


async def create_node(api: Api, node: AgentSpec) -> None:
    """One that says that it is ready, and has no kubelet."""
    plain = write_node(node)
    plain["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    await api.request("POST", kinds.NODE.path(), plain)
