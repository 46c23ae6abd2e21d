"""`apportion clock`."""

from datetime import UTC, datetime
from typing import Literal

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.options import read_duration
from apportion.allocator.cli.common.output import JsonFlag, print_json
from apportion.proto.errors import Refusal
from apportion.proto.messages.clock import ClockView


def clock(
    action: Literal["show", "advance", "settle"] = "show",
    duration: str | None = None,
    /,
    *,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """Show, advance or settle the clock, as in `apportion clock advance 30`.

    Args:
        action: `advance` moves a manual clock, doing all that falls due. `settle` does what is due now.
        duration: How far to advance: seconds, or a number with m, h, d or y. One allocation interval
            unless told.
    """
    if duration is not None and action != "advance":
        raise Refusal(f"only advance takes a duration, and {action} does not")
    seconds = None if duration is None else read_duration(duration)

    async def move(client: Client) -> ClockView:
        if action != "advance":
            return await (client.settle() if action == "settle" else client.clock())
        return await client.advance(
            (await client.clock()).allocation_interval if seconds is None else seconds
        )

    view = run(connection, move)
    if json:
        return print_json(view)
    if view.manual:
        time = f"The manual clock stands at {view.now:.15g} s"
    else:
        time = f"The clock is real, and says {datetime.fromtimestamp(view.now, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return print(f"{time}. The allocation interval is {view.allocation_interval:g} s.")
