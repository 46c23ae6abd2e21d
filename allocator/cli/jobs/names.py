"""Which pods a name stands for."""

from apportion.agents.client.client import Client
from apportion.agents.client.pods import list_pods
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.pods import PodView, full_id

_REPLICAS_AT_ONCE = 500


async def pods_named(client: Client, name: str) -> list[PodView]:
    """The pod with that name, or else the replicas NAME-0, NAME-1 and so on. None, for a framework's task."""
    pods = await list_pods(client, ids=[name])
    if pods:
        return pods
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
