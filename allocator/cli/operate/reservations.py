"""`apportion reserve` and `apportion unreserve`."""

from collections.abc import Callable

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.output import JsonFlag, print_json
from apportion.allocator.cli.operate.nodes import find_nodes
from apportion.proto.errors import Refusal, printable, quote
from apportion.proto.messages.operations import Reserve, Unreserve
from apportion.proto.messages.queries import AgentView
from apportion.proto.names import DEFAULT_ROLE, check_role
from apportion.proto.resources import NOTHING, Resources
from apportion.proto.resources.kinds import Reservation


def reserve(
    node: str, resources: str, /, *, role: str, json: JsonFlag = False, connection: Connection = Connection()
) -> None:
    """Reserve part of a node for a role, as in `apportion reserve gpu-1 'cpus:8;gpus:2' --role vision`.

    Only frameworks in that role or beneath it are offered what is reserved. Jobs and pods cannot use it.

    Args:
        node: The node's name.
        resources: What to reserve, of what is neither reserved nor in use.
        role: Whom to reserve it for.
    """
    reserved = _reserved_as(_unreserved(resources), (Reservation(role, True, connection.principal),))
    _operate(connection, node, role, lambda _: Reserve(reserved), json)


def unreserve(
    node: str,
    resources: str | None = None,
    /,
    *,
    role: str,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """Undo a reservation, as in `apportion unreserve gpu-1 gpus:1 --role vision`.

    Args:
        node: The node's name.
        resources: How much of it: all unless told.
        role: Whom it is reserved for.
    """
    wanted = None if resources is None else _unreserved(resources)
    _operate(connection, node, role, lambda view: Unreserve(_among_reservations(view, role, wanted)), json)


def _unreserved(text: str) -> Resources:
    resources = Resources.parse(text)
    if not resources or any(kind.role for kind in resources.others):
        raise Refusal(f"give plain resources such as cpus:4, with the role in --role, not {quote(text)}")
    return resources


def _reserved_as(resources: Resources, reservations: tuple[Reservation, ...]) -> Resources:
    return Resources.of((kind._replace(reservations=reservations), n) for kind, n in resources.entries())


def _among_reservations(node: AgentView, role: str, wanted: Resources | None) -> Resources:
    """Reservations for one role differ by who made them, so what is wanted may come from several."""
    held = node.total.where(
        lambda kind: kind.role == role and kind.reservations[-1].dynamic and not kind.volume_id
    )
    taken = held if wanted is None else NOTHING
    for reservations in dict.fromkeys(kind.reservations for kind in held.others) if wanted else ():
        asked = _reserved_as(wanted or NOTHING, reservations)
        taken, wanted = taken + (asked - (asked - held)), _reserved_as(asked - held, ())
    if wanted or not taken:
        has = f"only {held}" if held else "nothing"
        raise Refusal(
            f"{has} can be unreserved for role {quote(role)} on node {quote(node.spec.id)}", "conflict"
        )
    return taken


def _operate(
    connection: Connection,
    name: str,
    role: str,
    plan: Callable[[AgentView], Reserve | Unreserve],
    as_json: bool,
) -> None:
    check_role(role)
    if role == DEFAULT_ROLE:
        raise Refusal("nothing can be reserved for the role '*'")

    async def work(client: Client) -> AgentView:
        (node,) = await find_nodes(client, [name])
        if not isinstance(node, AgentView):
            raise Refusal(f"node {quote(node.spec.id)} is unreachable", "conflict")
        await client.operate(node.spec.id, plan(node))
        return (await client.agents([node.spec.id]) or [node])[0]

    node = run(connection, work)
    reserved = node.total.where(lambda kind: kind.role == role)
    if as_json:
        print_json({"node": node.spec.id, "role": role, "reserved": reserved.to_objects()})
    else:
        plain = _reserved_as(reserved, ())
        print(printable(f"node/{node.spec.id} has {plain or 'nothing'} reserved for {role}"))
