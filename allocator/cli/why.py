"""`apportion why`: explain why a framework or a pod is getting nothing."""

from pathlib import Path

from apportion.agents import Client
from apportion.allocator.cli.connection import Connection, run
from apportion.allocator.cli.output import JsonFlag, number, print_json
from apportion.allocator.cli.replay import play
from apportion.proto.errors import Refusal, printable, quote
from apportion.proto.messages.why import Explanation, Obstacle, RoleExplanation, Why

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
    """Explain why a framework or a pod is getting nothing.

    Parameters
    ----------
    name
        A framework's id or name, or a pod as NAMESPACE/NAME.
    trace
        Ask about a framework in this trace, not in a running daemon.
    line
        The line of the trace after which to ask. The default is the last.
    """
    if trace:
        _show(_explain_in_trace(name, trace, line), name, json)
    elif line is not None:
        raise Refusal("--line needs --trace")
    else:
        run(connection, lambda client: _explain_live(client, name, json))


async def _explain_live(client: Client, name: str, as_json: bool) -> None:
    try:
        _show(await client.call(Why(name)), name, as_json)
        return
    except Refusal as refusal:
        if refusal.code != "unknown":
            raise
    from apportion.allocator.cli.why_pod import explain_pod

    try:
        await explain_pod(client, name, as_json)
    except Refusal as refusal:
        if refusal.code != "unknown":
            raise
        hint = "`apportion frameworks` and `apportion pods` list them"
        raise Refusal(f"there is no framework or pod {quote(name)}: {hint}", "unknown") from None


def _explain_in_trace(name: str, trace: Path, line: int | None) -> Explanation:
    if line is not None and line < 1:
        raise Refusal("--line counts from 1")
    for step in play(trace, last_line=line):
        last = step
    try:
        return last.player.explain(name)
    except Refusal as refusal:
        raise Refusal(f"{trace}, line {last.line}: {refusal}", refusal.code) from None


def _show(explanation: Explanation, name: str, as_json: bool) -> None:
    if as_json:
        print_json(explanation)
        return
    who = name if name == explanation.framework_id else f"{name} ({explanation.framework_id})"
    lines = [f"Framework {who}, in a cluster of {_agents(explanation.agents)}"]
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
    lines = [f"  {_agents(agents) + ' ' * (agents == 1):>{width}}  {text}" for agents, text in rows]
    return [f"Role {role.role}: {place}, {last}", *(lines or ["  There are no agents."])]


def _describe(obstacle: Obstacle, now: float) -> str:
    several = obstacle.agents > 1
    if obstacle.since is not None:
        return f"{obstacle.text}, for {'up to ' * several}{_span(now - obstacle.since)}"
    if obstacle.until is not None:
        return f"{obstacle.text}, for {'at least ' * several}another {_span(obstacle.until - now)}"
    return obstacle.text


def _agents(count: int) -> str:
    return f"{count:,} agent{'s' * (count != 1)}"


def _span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{number(round(seconds / size, 1))} {unit}"
    return f"{number(round(max(seconds, 0), 2))} s"
