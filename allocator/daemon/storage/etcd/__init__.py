"""State in etcd, shared by several daemons of which one leads."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from apportion.allocator.daemon.storage.etcd.election import Election
from apportion.allocator.daemon.storage.etcd.gateway import Gateway, Location
from apportion.allocator.daemon.storage.etcd.log import Log
from apportion.allocator.daemon.storage.store import Addresses, Changes, Store


@asynccontextmanager
async def open_etcd(
    url: str, me: Addresses, format_version: int, lease_seconds: float
) -> AsyncIterator[Store]:
    async with (
        aclosing(Gateway(Location.parse(url))) as gateway,
        aclosing(Election(gateway, me, lease_seconds)) as election,
    ):
        log = Log(gateway, election, format_version)
        await log.check()
        await election.look()
        yield EtcdStore(election, log)


class EtcdStore(Store):
    def __init__(self, election: Election, log: Log) -> None:
        self._election = election
        self._log = log

    async def lead(self) -> dict[str, bytes]:
        await self._election.win()
        return await self._log.load()

    async def commit(self, changes: Changes) -> None:
        await self._log.append(changes)

    def leader(self) -> Addresses | None:
        return self._election.leader

    def may_act(self) -> bool:
        return self._election.leads()

    async def deposed(self) -> None:
        await self._election.lost()
