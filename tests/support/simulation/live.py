"""The simulation's players against real daemons."""

import trio

from apportion.agents import connect
from apportion.proto.errors import Refusal
from apportion.proto.messages.base import Event
from support.simulation.server import Answer, Connection

_PACE_SECONDS = 0.01


async def keep_connected(masters, converse):
    """`masters` is a list, which the caller may change as daemons come and go."""
    while True:
        try:
            async with connect(masters) as client:
                await converse(client)
        except Refusal as refusal:
            if refusal.code != "unavailable":
                raise
        await trio.sleep(5 * _PACE_SECONDS)


async def play(masters, player):
    async def converse(client):
        connection = player.connection = Connection(player.name)
        client.listen(Event, lambda event: connection.open and player.hear(event))
        player.join()
        while connection.open:
            while connection.commands:
                command = connection.commands.popleft()
                player.hear(Answer(command, await _outcome(client, command)))
            player.act()
            await trio.sleep(_PACE_SECONDS)

    await keep_connected(masters, converse)


async def _outcome(client, command):
    try:
        return await client.call(command)
    except Refusal as refusal:
        assert "internal error" not in str(refusal), command
        if refusal.code == "unavailable":
            raise
        return refusal
