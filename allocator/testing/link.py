"""The way to a daemon in the same process, which takes and refuses just what the wire would."""

from typing import Any

from apportion.allocator.daemon.session import Session
from apportion.proto.codec import read_command, to_plain
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import RegisterAgents, ReportTasks
from apportion.proto.messages.base import Command, Event
from apportion.proto.messages.frameworks import Decline
from apportion.proto.resources import Resources


class CheckedLink:
    """The master trusts a command's types. On a socket the decoder sees to them, and here this does."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def send(self, command: Command[Any], ref: int | None = None) -> None:
        await self._session.send(command if _is_sound_bulk(command) else _as_read(command), ref)

    async def receive(self) -> list[Event]:
        return await self._session.receive()

    async def aclose(self) -> None:
        self._session.close()


def _as_read(command: Command[Any]) -> Command[Any] | Refusal:
    try:
        return read_command(to_plain(command))
    except Refusal as refusal:
        return refusal


def _is_sound_bulk(command: Command[Any]) -> bool:
    """These grow with the cluster and are what scripts time, so they get only a glance."""
    if type(command) is Decline:
        return isinstance(command.refuse_seconds, int | float)
    if type(command) is RegisterAgents:
        return all(type(each.agent.resources) is Resources for each in command.registrations)
    return type(command) is ReportTasks
