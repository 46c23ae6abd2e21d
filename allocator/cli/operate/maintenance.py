"""`apportion maintenance`."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import UTC, datetime

from cyclopts import App

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.options import read_duration
from apportion.allocator.cli.common.output import JsonFlag, print_changed, print_json, print_table, span, warn
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.offers import Window
from apportion.proto.messages.operators import Maintenance
from apportion.proto.messages.queries import MaintenanceView

app = App(name="maintenance")


@app.default
def show(*, json: JsonFlag = False, connection: Connection = Connection()) -> None:
    """Show or change the maintenance windows.

    A window only warns: frameworks are asked to leave, and see it in their offers. `start` takes the
    machines down, and `stop` lets them back.
    """

    async def read(client: Client) -> tuple[MaintenanceView, float]:
        return await client.maintenance(), (await client.clock()).now

    view, now = run(connection, read)
    if json:
        print_json(view)
    elif view.schedule:
        rows = (
            _row(name, entry.unavailability, view, now) for entry in view.schedule for name in entry.hostnames
        )
        print_table(("machine", "state", "window", "frameworks"), rows)
    else:
        print("No maintenance is scheduled.")


app.command(show, name="list", help="List the windows.", sort_key=0)


@app.command(sort_key=1)
def schedule(
    *machines: str,
    start: str = "now",
    duration: str | None = None,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """Give machines a window, in place of any that they have.

    Args:
        machines: Their host names.
        start: `now`, a delay such as `2h`, or a time such as `2030-06-01T22:00`, local unless it says.
        duration: How long it lasts, as in `90m`: indefinitely unless told.
    """
    seconds = None if duration is None else read_duration(duration)

    async def change(client: Client, hostnames: list[str]) -> None:
        window = Window(_read_start(start, (await client.clock()).now), seconds)
        others = _without((await client.maintenance()).schedule, hostnames)
        await client.set_maintenance([*others, Maintenance(hostnames, window)])
        known = {(node.spec.hostname or node.spec.id).lower() for node in await client.agents()}
        warn(*(f"no node has the host name {name}" for name in hostnames if name.lower() not in known))

    _change(connection, machines, change, "scheduled", json)


@app.command(sort_key=2)
def cancel(*machines: str, json: JsonFlag = False, connection: Connection = Connection()) -> None:
    """Take machines that are not down off the schedule."""

    async def change(client: Client, hostnames: list[str]) -> None:
        entries = (await client.maintenance()).schedule
        listed = {name.lower() for entry in entries for name in entry.hostnames}
        if missing := [name for name in hostnames if name.lower() not in listed]:
            raise Refusal(f"machine {quote(missing[0])} is not on the maintenance schedule", "unknown")
        await client.set_maintenance(_without(entries, hostnames))

    _change(connection, machines, change, "unscheduled", json)


@app.command(sort_key=3)
def start(*machines: str, json: JsonFlag = False, connection: Connection = Connection()) -> None:
    """Take scheduled machines down. Their workers exit, and tasks that were not drained are lost."""
    _change(connection, machines, lambda client, names: client.start_maintenance(*names), "down", json)


@app.command(sort_key=4)
def stop(*machines: str, json: JsonFlag = False, connection: Connection = Connection()) -> None:
    """Let machines that are down register again, and take them off the schedule."""
    _change(connection, machines, lambda client, names: client.stop_maintenance(*names), "up", json)


def describe_window(window: Window, now: float) -> str:
    start = datetime.fromtimestamp(window.start, UTC)
    distance = f"in {span(window.start - now)}" if window.start > now else f"{span(now - window.start)} ago"
    length = "indefinitely" if window.duration is None else f"for {span(window.duration)}"
    return f"from {start:%Y-%m-%d %H:%M} UTC ({distance}), {length}"


def _change(
    connection: Connection,
    machines: Sequence[str],
    change: Callable[[Client, list[str]], Awaitable[None]],
    outcome: str,
    as_json: bool,
) -> None:
    if not machines:
        raise Refusal(
            "name the machines, as in: apportion maintenance schedule gpu-1 --start 2h --duration 1h"
        )

    async def work(client: Client) -> list[str]:
        ids = [name.removeprefix("node/") for name in machines]
        hostnames = {node.spec.id: node.spec.hostname for node in await client.agents(ids)}
        chosen = list(dict.fromkeys(hostnames.get(each) or each for each in ids))
        await change(client, chosen)
        return chosen

    print_changed(run(connection, work), "machine", outcome, as_json)


def _read_start(text: str, now: float) -> float:
    try:
        return now if text.lower() == "now" else now + read_duration(text.removeprefix("+"))
    except Refusal:
        pass
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise Refusal(
            f"--start {quote(text)} is not `now`, a delay such as 2h, or 2030-06-01T22:00"
        ) from None


def _without(entries: Iterable[Maintenance], hostnames: Sequence[str]) -> list[Maintenance]:
    leaving = set(map(str.lower, hostnames))
    kept = (
        Maintenance([name for name in entry.hostnames if name.lower() not in leaving], entry.unavailability)
        for entry in entries
    )
    return [entry for entry in kept if entry.hostnames]


def _row(hostname: str, window: Window, view: MaintenanceView, now: float) -> list[str]:
    answers = (
        f"{each.framework_id}: {each.answer}"
        for each in view.answers
        if each.hostname.lower() == hostname.lower()
    )
    state = "down" if hostname.lower() in view.down else "scheduled"
    return [hostname, state, describe_window(window, now), ", ".join(answers) or "-"]
