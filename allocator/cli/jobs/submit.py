"""`apportion submit`."""

from pathlib import Path
from typing import Annotated

import trio
from cyclopts import Parameter

from apportion.agents import Client
from apportion.agents.client.pods import list_pods, submit_pods, wait_for_pods, why_pod
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.manifests import read_files
from apportion.allocator.cli.common.options import Flag, Text
from apportion.allocator.cli.common.output import JsonFlag, counted, print_json, warn
from apportion.allocator.cli.jobs.pods import print_pods
from apportion.proto.durations import check_seconds
from apportion.proto.errors import Refusal, printable
from apportion.proto.kube import Manifests
from apportion.proto.messages.pods import GetPolicies

_MOST_SHOWN = 20


def submit(
    *files: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    role: str = "*",
    policy: Text = "",
    gang: Flag = False,
    wait: float | None = None,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """Submit pods from Kubernetes manifests. All are accepted or none is.

    Args:
        files: YAML or JSON files of pods, workloads and storage, or folders of them. `-` is standard input.
        role: The role whose share and quota they draw on.
        policy: The placement policy, for pods whose `schedulerName` names none. The default is the daemon's.
        gang: Place all of them together or not at all.
        wait: Wait up to this many seconds for them all to be placed, and fail if some are not.
    """
    if not files:
        raise Refusal("name at least one file of pods, as in `apportion submit pods.yaml`")
    check_seconds(wait or 0, "--wait")
    manifests = read_files(files)

    async def work(client: Client) -> None:
        nodes = [view.spec for view in await client.agents()] if manifests.daemon_sets else []
        manifests.prepare_submission(await client.call(GetPolicies()), gang, nodes)
        warn(*manifests.warnings)
        await _submit(client, manifests, role, policy, wait, json)

    run(connection, work)


async def _submit(
    client: Client, manifests: Manifests, role: str, policy: str, wait: float | None, as_json: bool
) -> None:
    ids = await submit_pods(client, manifests.pods, role, policy, manifests.storage, manifests.objects)
    if wait:
        with trio.move_on_after(wait):
            await wait_for_pods(client, ids, "bound")
    views = await list_pods(client, ids=ids) if ids and (as_json or wait or len(ids) <= _MOST_SHOWN) else []
    if as_json:
        print_json(views)
    else:
        storage = len(manifests.classes) + len(manifests.volumes) + len(manifests.storage.claims)
        also = f", and {counted(storage, 'storage object')}" if storage else ""
        print(printable(f"Submitted {counted(len(ids), 'pod')} under role {role}{also}."))
        if 0 < len(views) <= _MOST_SHOWN:
            print_pods(views)
    if wait and (pending := [pod.id for pod in views if pod.state == "pending"]):
        reason = (await why_pod(client, pending[0])).message
        raise Refusal(printable(f"{len(pending):,} still pending after {wait:g} s; {pending[0]}: {reason}"))
