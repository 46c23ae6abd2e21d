"""`apportion why`: explain why a framework, a pod or a role is getting nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.output import JsonFlag, counted, number, print_json
from apportion.allocator.cli.common.why_pod import explain_pod, print_explanation
from apportion.allocator.cli.jobs.names import pods_named
from apportion.allocator.cli.offline.replay import play
from apportion.allocator.core.replay.player import Player
from apportion.allocator.core.sharing.shares import deserved_shares
from apportion.proto.errors import Refusal, printable, quote
from apportion.proto.messages.pods import CountPods, GetPods
from apportion.proto.messages.why import Explanation, Obstacle, RoleExplanation, RoleStanding, Why, WhyRole

_MOST_OBSTACLES = 20


def why(
    name: str,
    /,
    *,
    trace: Path | None = None,
    line: int | None = None,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """Explain why a framework, a pod or a role is getting nothing.

    Parameters
    ----------
    name
        A framework's id or name, a pod as NAMESPACE/NAME, a role, or a job. They are tried in that order.
    trace
        Ask about this trace, not a running daemon.
    line
        The line of the trace after which to ask. The default is the last.
    """
    if line is not None and not trace:
        raise Refusal("--line needs --trace")
    if line is not None and line < 1:
        raise Refusal("--line counts from 1")
    if not trace:
        run(connection, lambda client: _explain_live(client, name, json))
        return
    for step in play(trace, last_line=line):
        last = step
    try:
        _explain_in_trace(last.player, name, json)
    except Refusal as refusal:
        raise Refusal(f"{trace}, line {last.line}: {refusal}", refusal.code) from None


async def _explain_live(client: Client, name: str, as_json: bool) -> None:
    with _unless_unknown():
        return _show(await client.call(Why(name)), name, as_json)
    with _unless_unknown():
        return await explain_pod(client, name, as_json)
    with _unless_unknown():
        standing = await client.call(WhyRole(name))
        _show_role(standing, as_json)
        if not as_json:
            await _explain_members(client, standing)
        return None
    if replicas := await pods_named(client, name):
        waiting = [pod for pod in replicas if pod.state == "pending"]
        if not as_json:
            print(f"{len(waiting):,} of {counted(len(replicas), 'pod')} pending. The first:")
        return await explain_pod(client, (waiting or replicas)[0].id, as_json)
    hint = "`apportion frameworks`, `pods` and `roles` list them"
    raise Refusal(f"there is no framework, pod or role {quote(name)}: {hint}", "unknown")


async def _explain_members(client: Client, standing: RoleStanding) -> None:
    for framework_id in standing.frameworks:
        print()
        _show(await client.call(Why(framework_id)), framework_id, False)
    for pod in await client.call(GetPods(role=standing.role, state="pending", limit=1)):
        pending = (await client.call(CountPods(standing.role)))["pending"]
        print(f"\n{counted(pending, 'pod')} pending. The oldest:")
        await explain_pod(client, pod.id, False)


def _explain_in_trace(player: Player, name: str, as_json: bool) -> None:
    with _unless_unknown():
        return _show(player.explain(name), name, as_json)
    with _unless_unknown():
        return print_explanation(player.explain_pod(name), as_json)
    with _unless_unknown():
        standing = player.why_role(name, deserved_shares(player, {}))
        _show_role(standing, as_json)
        for framework_id in () if as_json else standing.frameworks:
            print()
            _show(player.explain(framework_id), framework_id, False)
        return None
    hint = "; only recordings from version 3 on name their pods" * (player.version < 3)
    raise Refusal(f"there is no framework, pod or role {quote(name)}{hint}", "unknown")


@contextmanager
def _unless_unknown() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if refusal.code != "unknown":
            raise


def _show_role(standing: RoleStanding, as_json: bool) -> None:
    if as_json:
        print_json(standing)
        return
    shares = f"has a share of {standing.share:.1%}, and deserves {standing.deserved_share:.1%}"
    lines = [f"Role {standing.role}: {shares}"]
    lines += [f"  {limit.text}" for limit in standing.limits]
    if standing.wanting or standing.suppressed:
        lines.append(f"  Frameworks: {standing.wanting:,} wanting offers, {standing.suppressed:,} not")
    print("\n".join(map(printable, lines)))


def _show(explanation: Explanation, name: str, as_json: bool) -> None:
    if as_json:
        print_json(explanation)
        return
    who = name if name == explanation.framework_id else f"{name} ({explanation.framework_id})"
    lines = [f"Framework {who}, in a cluster of {counted(explanation.agents, 'agent')}"]
    if not explanation.roles:
        lines.append("It is in no role, so it can be offered nothing.")
    for role in explanation.roles:
        lines += ["", *_describe_role(role, explanation.now)]
    print("\n".join(map(printable, lines)))


def _describe_role(role: RoleExplanation, now: float) -> list[str]:
    place = f"number {role.place} of {role.contenders} in the order" if role.place else "not in the order"
    last = "no offer yet" if role.last_offer is None else f"last offer {_span(now - role.last_offer)} ago"
    rows = [(obstacle.agents, _describe(obstacle, now)) for obstacle in role.obstacles[:_MOST_OBSTACLES]]
    if unlisted := sum(obstacle.agents for obstacle in role.obstacles[_MOST_OBSTACLES:]):
        rows.append((unlisted, "ruled out by other causes, which --json lists"))
    if role.available:
        rows.insert(0, (role.available, "available in the next cycle, unless taken by someone ahead"))
    width = max((len(f"{agents:,}") for agents, _ in rows), default=0) + len(" agents")
    lines = [f"  {counted(agents, 'agent') + ' ' * (agents == 1):>{width}}  {text}" for agents, text in rows]
    notes = [f"  {each.text}" for each in role.limits] + [f"  {each.text}" for each in role.nominations]
    return [f"Role {role.role}: {place}, {last}", *notes, *(lines or ["  There are no agents."])]


def _describe(obstacle: Obstacle, now: float) -> str:
    several = obstacle.agents > 1
    if obstacle.since is not None:
        return f"{obstacle.text}, for {'up to ' * several}{_span(now - obstacle.since)}"
    if obstacle.until is not None:
        return f"{obstacle.text}, for {'at least ' * several}another {_span(obstacle.until - now)}"
    return obstacle.text


def _span(seconds: float) -> str:
    """Finer than in a table, since offers and filters last for moments."""
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{number(round(seconds / size, 1))} {unit}"
    return f"{number(round(max(seconds, 0), 2))} s"
