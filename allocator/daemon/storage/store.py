"""What the daemon asks of any store."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import trio

from apportion.proto.errors import Refusal

LEASE_SECONDS = 2.0
_POLL_SECONDS = 0.02

Changes = Mapping[str, bytes | None]
"""New values by key. None deletes."""


class Addresses(NamedTuple):
    """Where clients find a daemon, as HOST:PORT."""

    wire: str | None
    http: str | None


class EtcdLogin(NamedTuple):
    """The `--etcd-*` options."""

    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    user: str | None = None
    password_file: Path | None = None

    def password(self) -> str:
        if not self.user:
            return ""
        password = os.environ.get("APPORTION_ETCD_PASSWORD")
        if self.password_file:
            try:
                password = self.password_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                cause = getattr(error, "strerror", "it is not UTF-8 text")
                raise Refusal(f"cannot read etcd's password from {self.password_file}: {cause}") from None
        if not password:
            raise Refusal("etcd-user needs a password, in etcd-password-file or APPORTION_ETCD_PASSWORD")
        return password


def kind_of(state: str) -> Literal["memory", "file", "etcd"]:
    if state in ("memory", ":memory:"):
        return "memory"
    if re.match("etcds?://", state, re.IGNORECASE):
        return "etcd"
    if not state or "://" in state or re.match("etcds?:", state, re.IGNORECASE):
        # Not quoted, because a URL may hold a password.
        raise Refusal("the state must be 'memory', the path of a file, or etcd://HOST:PORT,HOST:PORT/PREFIX")
    return "file"


class Store(ABC):
    """Records by key, and the right to change them. The defaults suit a store that has one daemon."""

    durable = True
    shared = False
    """Whether other daemons may use it, so that this one may have to stand by."""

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

    async def deposed(self) -> str:
        """Return the cause once leadership has been lost, which is for good."""
        await trio.sleep_forever()


def damaged(place: object, how: object) -> Refusal:
    return Refusal(
        f"the state in {place} is damaged ({how}) and was left as it is: "
        "use `apportion restore`, or choose another place with --state",
        "unavailable",
    )


def check_format(place: object, found: int, known: int) -> None:
    if found > known:
        raise Refusal(
            f"the state in {place} was written by a newer Apportion (format {found}; this one reads "
            f"up to {known}) and was left as it is: upgrade, or choose another place with --state",
            "unavailable",
        )
