"""`apportion quota`."""

from typing import Annotated

from cyclopts import Parameter

from apportion.agents import Client
from apportion.allocator.cli.connection import Connection, run
from apportion.allocator.cli.output import JsonFlag, amounts, print_json, print_table, warn
from apportion.proto.errors import Refusal, printable
from apportion.proto.messages.operators import Quota
from apportion.proto.messages.queries import RoleView
from apportion.proto.names import check_role
from apportion.proto.resources.text import read_quota_amounts

_Flag = Annotated[bool, Parameter(negative="", show_default=False)]


def quota(
    role: str | None = None,
    /,
    *,
    guarantee: str | None = None,
    limit: str | None = None,
    remove: _Flag = False,
    force: _Flag = False,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """Show, set or remove quota, as in `apportion quota eng --guarantee 'cpus:10;mem:4096' --limit cpus:20`.

    Args:
        role: The role. Without it, every quota is shown.
        guarantee: What is held back for the role's subtree. Left out, it stays as it is; '' clears it.
        limit: The most that the subtree may hold. Left out, it stays as it is; '' clears it.
        remove: Remove both.
        force: Allow a guarantee beyond the cluster, or a limit below what is in use.
    """
    setting = guarantee is not None or limit is not None
    if role is not None:
        check_role(role)
    elif setting or remove:
        raise Refusal("name the role, as in: apportion quota eng --limit cpus:20")
    if setting and remove:
        raise Refusal("--remove cannot go with --guarantee or --limit")

    async def set_and_read(client: Client) -> list[RoleView]:
        if role is not None and remove:
            await client.remove_quota(role)
        elif role is not None and setting:
            old = next((each for each in await client.quotas() if each.role == role), Quota(role))
            guarantees = old.guarantees if guarantee is None else guarantee
            await client.set_quota(role, guarantees, old.limits if limit is None else limit, force=force)
            await _warn_of_missing(client, guarantee or "", limit or "")
        views = await client.roles()
        return [view for view in views if (view.guarantees or view.limits) and role in (None, view.role)]

    _show(run(connection, set_and_read), role, json)


async def _warn_of_missing(client: Client, *texts: str) -> None:
    """A limit on `cpu` or `memory` is valid, and limits nothing."""
    total = (await client.summary()).total
    named = {name for text in texts for name, amount in read_quota_amounts(text).items() if amount}
    if total and (missing := named - total.keys()):
        warn(f"no agent has {', '.join(sorted(missing))}; the cluster has {', '.join(sorted(total))}")


def _show(views: list[RoleView], role: str | None, json: bool) -> None:
    fields = "guarantees", "limits", "consumed"
    if json:
        print_json([{field: getattr(view, field) for field in ("role", *fields)} for view in views])
    elif views:
        rows = ([view.role, *(amounts(getattr(view, field)) for field in fields)] for view in views)
        print_table(["role", "guarantee", "limit", "consumed"], rows)
    else:
        print("No role has a quota." if role is None else f"{printable(role)} has no quota.")
