"""`apportion offers`."""

from collections.abc import Sequence

from apportion.agents import Client
from apportion.allocator.cli.common.connection import Connection, run
from apportion.allocator.cli.common.output import JsonFlag, print_json, print_table, span
from apportion.proto.messages.offers import Offer
from apportion.proto.names import is_within


def offers(
    *,
    framework: str | None = None,
    node: str | None = None,
    role: str | None = None,
    json: JsonFlag = False,
    connection: Connection = Connection(),
) -> None:
    """List the offers that frameworks have neither accepted nor declined.

    Args:
        framework: Only this framework's, by id or name.
        node: Only those of this node.
        role: Only those in this role and beneath it.
    """

    async def read(client: Client) -> tuple[list[Offer], float]:
        return await client.offers(framework and await client.framework_id(framework)), (
            await client.clock()
        ).now

    found, now = run(connection, read)
    found = [
        each for each in found if node in (None, each.agent.id) and is_within(each.role, role or each.role)
    ]
    if json:
        print_json(found)
    else:
        print_offers(found, now)


def print_offers(offers: Sequence[Offer], now: float) -> None:
    if not offers:
        return print("No offer is outstanding.")
    rows = (
        (offer.id, offer.framework_id, offer.role, offer.agent.id, span(now - offer.made_at), offer.resources)
        for offer in offers
    )
    return print_table(("offer", "framework", "role", "node", "age", "resources"), rows)
