"""`apportion roles`."""

from collections.abc import Iterator, Sequence

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.output import JsonFlag, amounts, number, percent, print_json, print_table
from apportion.proto.messages.queries import RoleView

_NUMBERS = ("weight", "share", "fair", "deserved", "frameworks")
_AMOUNTS = {
    "used": "used",
    "offered": "offered",
    "reserved": "reserved",
    "guarantees": "guarantee",
    "limits": "limit",
}


def roles(*, json: JsonFlag = False, connection: Connection = Connection()) -> None:
    """Show the role tree, with weight, share, quota and use.

    SHARE is the largest fraction of any resource that a role's subtree uses or is offered. FAIR is what
    the weights alone would give it, and DESERVED what they give it once demand and quota are counted.
    Columns that would be empty are left out.
    """
    views = run(connection, Client.roles)
    if json:
        return print_json(views)
    if not views:
        return print("No role is in use, or has a weight or quota.")
    shown = [field for field in _AMOUNTS if field == "used" or any(getattr(view, field) for view in views)]
    rows = (_row(label, view, shown) for label, view in as_tree(views))
    return print_table(["role", *_NUMBERS, *(_AMOUNTS[field] for field in shown)], rows, right=_NUMBERS)


def _row(label: str, view: RoleView, fields: Sequence[str]) -> list[object]:
    shares = map(percent, (view.share, view.fair_share, view.deserved_share))
    held = (amounts(getattr(view, field)) for field in fields)
    return [label, number(view.weight), *shares, len(view.frameworks), *held]


def as_tree(views: Sequence[RoleView]) -> Iterator[tuple[str, RoleView]]:
    """Depth first and by name, each with its full name indented by its depth."""
    for view in sorted(views, key=lambda view: view.role.split("/")):
        yield "  " * view.role.count("/") + view.role, view
