"""`apportion frameworks` and `apportion teardown`."""

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.output import (
    JsonFlag,
    amounts,
    percent,
    print_changed,
    print_json,
    print_table,
)
from apportion.proto.messages.queries import FrameworkView

_ROLES_SHOWN = 3
_NUMBERS = ("share", "tasks", "offers")


def frameworks(*, json: JsonFlag = False, connection: Connection = Connection()) -> None:
    """List the frameworks, with their roles, share, tasks and outstanding offers."""
    views = run(connection, Client.frameworks)
    if json:
        print_json(views)
    elif views:
        print_table(["id", "name", "roles", "state", *_NUMBERS, "used"], map(_row, views), right=_NUMBERS)
    else:
        print("No framework is subscribed.")


def teardown(framework: str, /, *, json: JsonFlag = False, connection: Connection = Connection()) -> None:
    """Remove a framework for good, and kill its tasks.

    Args:
        framework: Its id or name.
    """

    async def work(client: Client) -> str:
        framework_id = await client.framework_id(framework)
        await client.remove_framework(framework_id)
        return framework_id

    print_changed([run(connection, work)], "framework", "torn down", json)


def _row(view: FrameworkView) -> list[object]:
    roles = view.spec.roles
    listed = ", ".join(roles[:_ROLES_SHOWN])
    if len(roles) > _ROLES_SHOWN:
        listed += f" and {len(roles) - _ROLES_SHOWN} more"
    numbers = percent(view.share), view.tasks, view.offers
    return [view.id, view.spec.name or "-", listed or "-", _state(view), *numbers, amounts(view.used)]


def _state(view: FrameworkView) -> str:
    if not view.connected:
        return "disconnected"
    suppressed = view.spec.roles and set(view.spec.roles) <= set(view.spec.suppressed_roles)
    return "suppressed" if suppressed else "active"
