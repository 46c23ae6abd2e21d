"""What the daemon asks of any store."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import trio

from apportion.proto.errors import Refusal

LEASE_SECONDS = 5.0
_POLL_SECONDS = 0.02

Changes = Mapping[str, bytes | None]
"""New values by key. None deletes."""


class Addresses(NamedTuple):
    """Where clients find a daemon, as HOST:PORT."""

    wire: str | None
    http: str | None


class Store(ABC):
    """Records by key, and the right to change them. The defaults suit a store that has one daemon."""

    durable = True

    @abstractmethod
    async def lead(self) -> dict[str, bytes]:
        """Stand by until this daemon leads, then return every record. Call it once."""

    @abstractmethod
    async def commit(self, changes: Changes) -> None:
        """Make the changes durable, all or none, one commit at a time.

        After a failure or a cancellation it is unknown which of the two happened, so the daemon must stop.
        """

    def leader(self) -> Addresses | None:
        """Who leads, as a standby last saw it."""
        return None

    def may_act(self) -> bool:
        """Whether no other daemon can be leading now. It does no IO."""
        return True

    async def until_may_act(self) -> None:
        """Wait out a doubt about leadership, as while etcd elects a leader of its own. Loss is `deposed`."""
        while not self.may_act():
            await trio.sleep(_POLL_SECONDS)

    async def deposed(self) -> None:
        """Return once leadership has been lost, which is for good."""
        await trio.sleep_forever()


def damaged(place: object, how: object) -> Refusal:
    return Refusal(
        f"the state in {place} is damaged ({how}) and was left as it is: "
        "restore a backup, or choose another place with --state",
        "unavailable",
    )


def check_format(place: object, found: int, known: int) -> None:
    if found > known:
        raise Refusal(
            f"the state in {place} was written by a newer Apportion (format {found}; this one reads "
            f"up to {known}) and was left as it is: upgrade, or choose another place with --state",
            "unavailable",
        )
