"""State in etcd, shared by several daemons of which one leads."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import trio

from apportion.allocator.daemon.storage.etcd.election import Election
from apportion.allocator.daemon.storage.etcd.keys import Keys
from apportion.allocator.daemon.storage.etcd.location import Access, Location
from apportion.allocator.daemon.storage.etcd.log import Log
from apportion.allocator.daemon.storage.store import LEASE_SECONDS, Addresses, Changes, EtcdLogin, Store
from apportion.allocator.daemon.tls import client_context
from apportion.proto.errors import Refusal, lone_error

_DEAD_LEADER_SECONDS = LEASE_SECONDS + 3


@asynccontextmanager
async def open_etcd(
    url: str, login: EtcdLogin, me: Addresses, format_version: int, lease_seconds: float = LEASE_SECONDS
) -> AsyncIterator["EtcdStore"]:
    secure = url.lower().startswith("etcds") or login.ca or login.cert
    tls = client_context(login.ca, login.cert, login.key) if secure else None
    access = Access(Location.parse(url), tls, login.user or "", login.password())
    async with aclosing(Keys(access)) as keys, aclosing(Election(keys, me, lease_seconds)) as election:
        log = Log(keys, election, format_version)
        await election.look()
        await keys.check_members()
        yield EtcdStore(access.location, election, log)


class EtcdStore(Store):
    shared = True

    def __init__(self, location: Location, election: Election, log: Log) -> None:
        self._location = location
        self._election = election
        self._log = log

    async def lead(self) -> dict[str, bytes]:
        await self._log.check()
        with lone_error():
            await self._election.win()
        return await self._log.load()

    async def commit(self, changes: Changes) -> None:
        await self._log.append(changes)

    def leader(self) -> Addresses | None:
        return self._election.leader

    def may_act(self) -> bool:
        return self._election.may_act()

    async def deposed(self) -> str:
        with lone_error():
            return await self._election.lost()

    async def read(self) -> dict[str, bytes]:
        """Every record, without leading."""
        return await self._log.read()

    async def replace(self, records: Changes) -> None:
        """Refused while a daemon leads."""
        with lone_error(), trio.move_on_after(_DEAD_LEADER_SECONDS):
            await self._election.win()
        if not self._election.holds():
            raise Refusal(
                f"a daemon leads {self._location}: stop all of them first, standbys too", "conflict"
            )
        await self._log.replace(records)
