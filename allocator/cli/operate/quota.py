"""`apportion quota`."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.options import Flag
from apportion.allocator.cli.common.output import JsonFlag, amount, amounts, print_json, print_table, warn
from apportion.proto.errors import Refusal, printable
from apportion.proto.messages.operators import Quota
from apportion.proto.messages.queries import RoleView
from apportion.proto.names import check_role, lineage
from apportion.proto.resources.text import read_quota_amounts


class _Inherited(Struct):
    """An ancestor's limit on one resource, and what that ancestor's whole subtree consumes."""

    role: str
    limit: float
    consumed: float


def quota(
    role: str | None = None,
    /,
    *,
    guarantee: str | None = None,
    limit: str | None = None,
    remove: Flag = False,
    force: Flag = False,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """Show, set or remove quota, as in `apportion quota eng --guarantee 'cpus:10;mem:4096' --limit cpus:20`.

    INHERITED is the tightest limit on each resource among a role's ancestors, which binds it too.

    Args:
        role: The role. Without it, every quota is shown.
        guarantee: What is held back for the role's subtree. It replaces the old one whole, and '' clears it.
        limit: The most that the subtree may hold. It replaces the old one whole, and '' clears it.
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
        if role is not None and (setting or remove):
            old = next((each for each in await client.quotas() if each.role == role), Quota(role))
            guarantees, limits = (
                {} if remove else kept if text is None else read_quota_amounts(text)
                for kept, text in ((old.guarantees, guarantee), (old.limits, limit))
            )
            await client.set_quota(role, guarantees, limits, force=force)
            if setting:
                await _warn_of_missing(client, guarantee or "", limit or "")
                warn(*_dropped(role, "guarantee", old.guarantees, guarantees))
                warn(*_dropped(role, "limit", old.limits, limits))
        return await client.roles()

    _show(run(connection, set_and_read), role, json)


def _dropped(role: str, part: str, old: Mapping[str, float], new: Mapping[str, float]) -> Iterator[str]:
    for name in sorted(old.keys() - new.keys()):
        yield f"this drops the {part} of {role} on {name}, which was {amount(name, old[name])}"


async def _warn_of_missing(client: Client, *texts: str) -> None:
    """A limit on `cpu` or `memory` is valid, and limits nothing."""
    total = (await client.summary()).total
    named = {name for text in texts for name, amount in read_quota_amounts(text).items() if amount}
    if total and (missing := named - total.keys()):
        warn(f"no agent has {', '.join(sorted(missing))}; the cluster has {', '.join(sorted(total))}")


def _show(views: list[RoleView], role: str | None, json: bool) -> None:
    by_role = {view.role: view for view in views}
    shown = []
    for name in by_role if role is None else [role]:
        view, inherited = by_role.get(name), _inherited(name, by_role)
        own = {field: getattr(view, field, {}) for field in ("guarantees", "limits", "consumed")}
        # In JSON, the whole list has only the roles with a quota of their own.
        if own["guarantees"] or own["limits"] or (inherited and (role or not json)):
            shown.append((name, own, inherited))
    if json:
        print_json([{"role": name, **own, "inherited_limits": inherited} for name, own, inherited in shown])
    elif shown:
        inherits = any(inherited for _, _, inherited in shown)
        rows = (
            [name, *map(amounts, own.values())] + [_describe(inherited)] * inherits
            for name, own, inherited in shown
        )
        print_table(["role", "guarantee", "limit", "consumed"] + ["inherited"] * inherits, rows)
    else:
        print("No role has a quota." if role is None else f"{printable(role)} has no quota.")


def _inherited(role: str, views: Mapping[str, RoleView]) -> dict[str, _Inherited]:
    tightest: dict[str, _Inherited] = {}
    for ancestor in filter(None, map(views.get, lineage(role.rpartition("/")[0]))):
        for name, limit in ancestor.limits.items():
            if name not in tightest or limit < tightest[name].limit:
                tightest[name] = _Inherited(ancestor.role, limit, ancestor.consumed.get(name, 0.0))
    return tightest


def _describe(inherited: Mapping[str, _Inherited]) -> str:
    parts = (
        f"{name} {amount(name, each.limit)} (from {each.role})" for name, each in sorted(inherited.items())
    )
    return ", ".join(parts) or "-"
