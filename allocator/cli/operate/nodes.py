"""`apportion nodes` and `apportion describe`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

from cyclopts import Parameter

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.options import Flag, Repeatable
from apportion.allocator.cli.common.output import JsonFlag, amount, number, print_json, print_table, span
from apportion.allocator.cli.operate.maintenance import describe_window
from apportion.allocator.cli.operate.offers import print_offers
from apportion.allocator.cli.operate.tasks import print_tasks
from apportion.proto.errors import Refusal, printable, quote
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import HOSTNAME_LABEL
from apportion.proto.messages.queries import AgentView, TaskView, UnreachableAgent
from apportion.proto.resources import Resources

Node = AgentView | UnreachableAgent
Selector = Annotated[
    Repeatable,
    Parameter(
        alias="-l", help="Nodes with these labels: KEY=VALUE, KEY!=VALUE, KEY or !KEY, with commas between."
    ),
]

_COLUMNS = ("cpus", "mem", "gpus")


def nodes(
    *names: str,
    selector: Selector = (),
    show_labels: Flag = False,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """List the nodes, which Mesos calls agents, each with what is in use of what it has.

    Args:
        names: Only these.
        show_labels: Add a column of labels.
    """

    async def read(client: Client) -> tuple[list[Node], float]:
        return await find_nodes(client, names, selector), (await client.clock()).now

    found, now = run(connection, read)
    if json:
        print_json([_with_status(node) for node in found])
    elif found:
        rows = (_row(node, now) + [_pairs(node.spec.labels.items())] * show_labels for node in found)
        headers = ["name", "status", "tasks", *_COLUMNS, "age"] + ["labels"] * show_labels
        print_table(headers, rows, right=["tasks", *_COLUMNS])
    else:
        print("No node matches." if selector else "No node is registered. `apportion worker` adds one.")


def describe(*names: str, json: JsonFlag = False, connection: Connection = Connection()) -> None:
    """Show nodes in full, with what runs on each, as in `apportion describe node gpu-1`.

    Args:
        names: The word `node`, which may be left out, and then the nodes' names. Without any, all of them.
    """
    if not names or (len(names) > 1 and names[0] in ("pod", "pods")):
        raise Refusal("name a node, as in `apportion describe node gpu-1`; for a pod, see `pods` and `why`")
    names = names[names[0] in ("node", "nodes") :]

    async def read(client: Client) -> tuple[list[tuple[Node, list[TaskView]]], float]:
        described = [
            (node, await client.tasks(agent_id=node.spec.id, unreachable=isinstance(node, UnreachableAgent)))
            for node in await find_nodes(client, names)
        ]
        return described, (await client.clock()).now

    described, now = run(connection, read)
    if json:
        return print_json([_with_status(node) | {"running": tasks} for node, tasks in described])
    for index, (node, tasks) in enumerate(described):
        print(end="\n" * bool(index))
        _describe(node, tasks, now)
    return None


async def find_nodes(client: Client, names: Sequence[str], selector: Sequence[str] = ()) -> list[Node]:
    """All of them if no name is given. A name may be written `node/NAME`, and an unknown one is refused."""
    ids = dict.fromkeys(name.removeprefix("node/") for name in names)
    found: list[Node] = [*await client.agents(list(ids))]
    if len(found) < len(ids) or not ids:
        found += [node for node in await client.unreachable_agents() if not ids or node.spec.id in ids]
    if missing := ids.keys() - {node.spec.id for node in found}:
        raise Refusal(f"there is no node {quote(min(missing))}: `apportion nodes` lists them", "unknown")
    tests = [_label_test(term.strip()) for text in selector for term in text.split(",")]
    matching = (node for node in found if all(test(_labels(node.spec)) for test in tests))
    return sorted(matching, key=lambda node: node.spec.id)


def _label_test(term: str) -> Callable[[dict[str, str]], bool]:
    key, compared, value = term.replace("==", "=").partition("=")
    if not key.strip("! ") or "(" in term:
        raise Refusal(f"--selector {quote(term)} is not KEY=VALUE, KEY!=VALUE, KEY or !KEY")
    negated, key = key.endswith("!") if compared else key.startswith("!"), key.strip("! ")
    return lambda labels: (labels.get(key) == value.strip() if compared else key in labels) != negated


def _labels(spec: AgentSpec) -> dict[str, str]:
    return {HOSTNAME_LABEL: spec.hostname or spec.id} | spec.labels


def _status(node: Node) -> str:
    if isinstance(node, UnreachableAgent):
        return "unreachable"
    closed = node.drain or ("cordoned" if node.deactivated or node.spec.cordoned else "")
    return ",".join(filter(None, ("ready" if node.connected else "disconnected", closed)))


def _with_status(node: Node) -> dict[str, object]:
    fields = {name: getattr(node, name) for name in node.__struct_fields__}
    return {"name": node.spec.id, "status": _status(node)} | fields


def _row(node: Node, now: float) -> list[object]:
    if isinstance(node, UnreachableAgent):
        return [node.spec.id, _status(node), "-", *("-" for _ in _COLUMNS), "-"]
    uses = (_use(name, node.used, node.total) for name in _COLUMNS)
    return [node.spec.id, _status(node), node.tasks, *uses, span(now - node.registered_at)]


def _use(name: str, used: Resources, total: Resources) -> str:
    if not total.amount(name):
        return "-"
    scale, unit = (1024, " GiB") if name == "mem" else (1, "")
    return "/".join(number(round(each.amount(name) / scale, 2)) for each in (used, total)) + unit


def _pairs(pairs: Iterable[tuple[str, object]]) -> str:
    return (
        ",".join(f"{key}={number(value) if isinstance(value, float) else value}" for key, value in pairs)
        or "-"
    )


def _describe(node: Node, tasks: list[TaskView], now: float) -> None:
    spec = node.spec
    taints = (f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}" for taint in spec.taints)
    facts = {
        "Name": spec.id,
        "Status": _status(node),
        "Hostname": spec.hostname or spec.id,
        "Address": spec.address or "-",
        "Labels": _pairs(sorted(spec.labels.items())),
        "Taints": ",".join(taints) or "-",
        "Attributes": _pairs(sorted(spec.attributes.items())),
    }
    if isinstance(node, UnreachableAgent):
        facts["Silent for"] = span(now - node.since)
    else:
        facts["Age"] = span(now - node.registered_at)
        facts["Ports"] = ",".join(f"{first}-{last}" for first, last in node.total.ranges()) or "-"
        facts["Reserved"] = str(node.total.where(lambda kind: bool(kind.role))) or "-"
        facts["Maintenance"] = describe_window(node.unavailability, now) if node.unavailability else "-"
    for title, text in facts.items():
        print(printable(f"{title + ':':<13}{text}"))
    if isinstance(node, AgentView):
        print()
        _print_resources(node)
        if node.offers:
            print()
            print_offers(node.offers, now)
    print()
    print_tasks(tasks, now)


def _print_resources(node: AgentView) -> None:
    offered = Resources.total(offer.resources for offer in node.offers)
    parts = node.total, node.used, offered, node.total - node.used - offered
    rows = (
        [name, *(amount(name, part.amount(name)) for part in parts)]
        for name in sorted(node.total.quantities())
    )
    headers = ["total", "used", "offered", "free"]
    print_table(["resource", *headers], rows, right=headers)
