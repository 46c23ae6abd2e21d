"""Which pods a name stands for."""

from apportion.agents.client.client import Client
from apportion.agents.client.pods import list_pods
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.pods import PodView, full_id

_REPLICAS_AT_ONCE = 500


async def pods_named(client: Client, name: str) -> list[PodView]:
    """The pod with that name, or else the replicas NAME-0, NAME-1 and so on. None, for a framework's task."""
    named = await list_pods(client, ids=[name])
    if named and named[0].ended_at is None:
        return named
    replicas = await _replicas(client, name)
    # A job is often tried alone, and then run with replicas under the same name.
    if not named or any(pod.ended_at is None or pod.submitted_at > named[0].submitted_at for pod in replicas):
        return replicas
    return named


async def _replicas(client: Client, name: str) -> list[PodView]:
    pods: list[PodView] = []
    first = 0
    while True:
        ids = [f"{full_id(name)}-{index}" for index in range(first, first + _REPLICAS_AT_ONCE)]
        if not (replicas := await list_pods(client, ids=ids)):
            return pods
        pods, first = pods + replicas, first + _REPLICAS_AT_ONCE


def short_name(pod_id: str) -> str:
    return pod_id.removeprefix("default/")


def nothing_named(name: str) -> Refusal:
    hint = "`apportion pods` and `apportion tasks` list them"
    return Refusal(f"you have no job, pod or task {quote(name)}: {hint}", "unknown")
