"""No stored state: everything ends with the process."""

import trio

from apportion.allocator.daemon.storage.store import Changes, Store


class MemoryStore(Store):
    durable = False

    async def lead(self) -> dict[str, bytes]:
        await trio.lowlevel.checkpoint()
        return {}

    async def commit(self, changes: Changes) -> None:
        await trio.lowlevel.checkpoint()
