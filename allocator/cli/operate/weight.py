"""`apportion weight`."""

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.output import JsonFlag, print_json, print_table
from apportion.proto.names import check_role


def weight(
    role: str | None = None,
    value: float | None = None,
    /,
    *,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """Show or set weights, as in `apportion weight eng 2.5`.

    Args:
        role: The role. Without it, all weights that have been set are shown.
        value: Its new weight among its siblings. Every role starts at 1.
    """
    if role is not None:
        check_role(role)

    async def set_and_read(client: Client) -> dict[str, float]:
        if role is not None and value is not None:
            await client.set_weights({role: value})
        weights = await client.weights()
        return dict(sorted(weights.items())) if role is None else {role: weights.get(role, 1.0)}

    weights = run(connection, set_and_read)
    if json:
        print_json(weights)
    elif weights:
        print_table(["role", "weight"], ((name, f"{each:g}") for name, each in weights.items()), ["weight"])
    else:
        print("Every role has the weight 1.")
