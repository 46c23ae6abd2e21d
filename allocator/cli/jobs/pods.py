"""`apportion pods`."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from apportion.agents import Client
from apportion.agents.client.pods import delete_pods, list_pods
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.options import Flag, Text
from apportion.allocator.cli.common.output import JsonFlag, amounts, counted, print_json, print_table
from apportion.allocator.cli.jobs.names import pods_named
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.pods import CountPods, DeletePods, PodState, PodView, full_id
from apportion.proto.resources.amounts import to_values


def pods(
    *names: str,
    role: Text = "",
    namespace: Annotated[Text, Parameter(alias="-n")] = "",
    state: PodState | None = None,
    count: Flag = False,
    delete: Flag = False,
    all: Flag = False,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """List or delete pods.

    Args:
        names: Only these pods or jobs, as NAME or NAMESPACE/NAME. With --delete, also `deployment/web`.
        role: Only those in this role and beneath it.
        namespace: Only those in this namespace.
        state: Only those in this state.
        count: Print only how many are in each state.
        delete: Delete them. A placed pod is killed first.
        all: With --delete and no names: all of your pods that match.
    """
    ids = [f"{namespace}/{name}" if namespace and "/" not in name else full_id(name) for name in names]
    if delete and bool(ids) == all:
        raise Refusal("--delete needs either the names of pods or --all")
    if count and (ids or namespace or state or delete):
        raise Refusal("--count goes only with --role")

    async def work(client: Client) -> None:
        if count:
            _print_counts(await client.call(CountPods(role)), json)
        elif delete and all and not state:
            _print_deleted(await client.call(DeletePods(all=True, role=role, namespace=namespace)), json)
        elif delete and not (role or state):
            workloads = tuple(
                f"{namespace}/{name.removeprefix(namespace + '/')}" if namespace else name for name in names
            )
            _print_deleted(await client.call(DeletePods(workloads=workloads)), json)
        else:
            views = await list_pods(client, role=role, namespace=namespace, state=state, ids=ids)
            if not (role or state):
                for missing in sorted(set(ids).difference(pod.id for pod in views)):
                    if not (replicas := await pods_named(client, missing)):
                        raise Refusal(f"there is no pod {quote(missing)}", "unknown")
                    views += [pod for pod in replicas if pod.id not in ids]
            if delete:
                _print_deleted(await delete_pods(client, [pod.id for pod in views]), json)
            else:
                (print_json if json else print_pods)(views)

    run(connection, work)


def print_pods(views: Sequence[PodView]) -> None:
    rows = (
        (pod.id, pod.role, pod.state, _place(pod), amounts(to_values(pod.resources.plain)), _remarks(pod))
        for pod in views
    )
    print_table(("pod", "role", "state", "node", "requests", "message"), rows)


def _remarks(pod: PodView) -> str:
    evicted = f"evicted {counted(pod.evictions, 'time')}" if pod.evictions else ""
    return "; ".join(filter(None, (pod.reason, pod.message or evicted)))


def _place(pod: PodView) -> str:
    return (pod.node or "-") + (f" (gpu {','.join(map(str, pod.gpus))})" if pod.gpus else "")


def _print_counts(counts: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json(counts)
    else:
        print_table(("state", "pods"), counts.items(), right=["pods"])


def _print_deleted(count: int, as_json: bool) -> None:
    if as_json:
        print_json({"deleted": count})
    else:
        print(f"Deleted {counted(count, 'pod')}.")
