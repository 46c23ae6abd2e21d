"""Submitting, listing and waiting for pods, with the paging and batching done."""

from collections.abc import Iterable, Sequence

import trio

from apportion.agents.client.client import Client
from apportion.proto.messages.pods import (
    ClusterObjects,
    DeletePods,
    GetPods,
    Pod,
    PodExplanation,
    PodState,
    PodView,
    Storage,
    SubmitPods,
    WhyPod,
    full_id,
)

_PAGE = 1000
_POLL_SECONDS = 0.1
_STAGES = {"pending": 0, "bound": 1, "running": 2}


async def submit_pods(
    client: Client,
    pods: Iterable[Pod],
    role: str = "*",
    policy: str = "",
    storage: Storage | None = None,
    objects: ClusterObjects | None = None,
) -> list[str]:
    """All are accepted or none is. Returns their ids."""
    pods = list(pods)
    await client.call(SubmitPods(pods, role, policy, storage or None, objects or None))
    return [pod_id for pod in pods for pod_id in pod.ids()]


async def list_pods(
    client: Client,
    *,
    role: str = "",
    namespace: str = "",
    state: PodState | None = None,
    ids: Sequence[str] = (),
    node: str = "",
) -> list[PodView]:
    """Oldest first. What is given narrows the list."""
    found: list[PodView] = []
    for start in range(0, len(ids) or 1, _PAGE):
        some, after = tuple(ids[start : start + _PAGE]), 0
        while True:
            page = await client.call(GetPods(after, _PAGE, role, namespace, state, some, node))
            found += page
            if len(page) < _PAGE or some:
                break
            after = page[-1].serial
    return sorted(found, key=lambda pod: pod.serial)


async def delete_pods(client: Client, ids: Iterable[str]) -> int:
    ids = tuple(ids)
    return await client.call(DeletePods(ids)) if ids else 0


async def why_pod(client: Client, name: str) -> PodExplanation:
    return await client.call(WhyPod(name))


async def wait_for_pods(client: Client, ids: Iterable[str], state: PodState = "running") -> None:
    """Until each has reached the state, gone past it or been deleted. Any ending counts as any other."""
    waiting, goal = [full_id(each) for each in ids], _STAGES.get(state, len(_STAGES))
    while waiting:
        views = await list_pods(client, ids=waiting[-_PAGE:])
        behind = [pod.id for pod in views if _STAGES.get(pod.state, len(_STAGES)) < goal]
        waiting[-_PAGE:] = behind
        if behind:
            await trio.sleep(_POLL_SECONDS)
