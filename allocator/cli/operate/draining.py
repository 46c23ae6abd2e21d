"""`apportion cordon`, `uncordon`, `drain` and `remove`."""

import math
from collections.abc import Awaitable, Callable, Sequence

import trio

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.options import Flag, read_duration
from apportion.allocator.cli.common.output import JsonFlag, print_changed, say
from apportion.allocator.cli.operate.nodes import Node, Selector, find_nodes
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.queries import AgentView

_LOOK_SECONDS = 0.2


def cordon(
    *names: str, selector: Selector = (), json: JsonFlag = False, connection: Connection = Connection()
) -> None:
    """Keep new work off nodes. What runs there goes on.

    Args:
        names: The nodes.
    """
    done = run(connection, lambda client: _for_each(client, names, selector, client.deactivate_agent))
    print_changed(done, "node", "cordoned", json)


def uncordon(
    *names: str, selector: Selector = (), json: JsonFlag = False, connection: Connection = Connection()
) -> None:
    """Let nodes that are cordoned or drained take work again.

    Args:
        names: The nodes.
    """
    done = run(connection, lambda client: _for_each(client, names, selector, client.reactivate_agent))
    print_changed(done, "node", "uncordoned", json)


def drain(
    *names: str,
    selector: Selector = (),
    grace_period: str | None = None,
    timeout: str | None = None,
    no_wait: Flag = False,
    remove: Flag = False,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """Cordon nodes, end what runs on them, and wait until they are empty.

    Args:
        names: The nodes.
        grace_period: The longest that a task gets between SIGTERM and SIGKILL: its own period unless told.
        timeout: Fail after waiting this long. The nodes go on draining.
        no_wait: Return at once.
        remove: Take each out of the cluster once it is empty.
    """
    grace = None if grace_period is None else read_duration(grace_period)
    patience = math.inf if timeout is None else read_duration(timeout) or math.inf

    async def work(client: Client) -> list[str]:
        ids = await _for_each(
            client,
            names,
            selector,
            lambda each: client.drain_agent(each, remove=remove, max_grace_seconds=grace),
        )
        if not no_wait:
            await _wait_until_empty(client, ids, patience)
        return ids

    print_changed(run(connection, work), "node", "draining" if no_wait else "drained", json)


def remove(
    *names: str,
    selector: Selector = (),
    force: Flag = False,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """Take nodes out of the cluster, with their reservations and volumes. Their workers exit.

    Args:
        names: The nodes.
        force: Even if they have tasks, which are then lost.
    """

    async def work(client: Client) -> list[str]:
        nodes = await _chosen(client, names, selector)
        for node in nodes:
            if isinstance(node, AgentView) and node.connected and node.tasks and not force:
                raise Refusal(
                    f"node {quote(node.spec.id)} has tasks: drain it first, or give --force", "conflict"
                )
        for node in nodes:
            await client.remove_agent(node.spec.id)
        return [node.spec.id for node in nodes]

    print_changed(run(connection, work), "node", "removed", json)


async def _chosen(client: Client, names: Sequence[str], selector: Sequence[str]) -> list[Node]:
    """All are looked up first, so that a mistyped name changes nothing."""
    if not (names or selector):
        raise Refusal("name the nodes, or choose them with --selector: `apportion nodes` lists them")
    nodes = await find_nodes(client, names[len(names) > 1 and names[0] == "node" :], selector)
    if not nodes:
        raise Refusal("no node has those labels: `apportion nodes --show-labels` lists them", "unknown")
    return nodes


async def _for_each(
    client: Client, names: Sequence[str], selector: Sequence[str], change: Callable[[str], Awaitable[None]]
) -> list[str]:
    nodes = await _chosen(client, names, selector)
    if away := [node.spec.id for node in nodes if not isinstance(node, AgentView)]:
        raise Refusal(f"node {quote(away[0])} is unreachable, so it can only be removed", "conflict")
    for node in nodes:
        await change(node.spec.id)
    return [node.spec.id for node in nodes]


async def _wait_until_empty(client: Client, ids: Sequence[str], seconds: float) -> None:
    deadline, said = trio.current_time() + seconds, False
    while busy := [node for node in await client.agents(ids) if node.drain == "draining"]:
        where = ", ".join(node.spec.id for node in busy[:5])
        left = f"{sum(node.tasks for node in busy):,} of the tasks on {where}"
        if trio.current_time() >= deadline:
            raise Refusal(f"{left} have not ended after {seconds:g} s", "unavailable")
        if not said:
            say(f"waiting for {left} to end")
        said = True
        await trio.sleep(_LOOK_SECONDS)
