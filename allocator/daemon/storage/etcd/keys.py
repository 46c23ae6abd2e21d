"""Reading etcd's keys, and the parts of its transactions."""

from apportion.allocator.daemon.storage.etcd.gateway import Gateway, Pair, Request

_LISTED_KEYS = 2048


class Keys(Gateway):
    """Keys are relative to the prefix."""

    async def read(self, key: str, revision: int = 0) -> Pair | None:
        """Revision 0 is the latest."""
        reply = await self.call("kv/range", self._span(key) | {"revision": str(revision)})
        return reply.kvs[0] if reply.kvs else None

    async def revision(self) -> int:
        header = (await self.call("kv/range", self._span("") | {"keys_only": True})).header
        return header.revision if header else 0

    async def list_keys(self, start: str, end: str, revision: int = 0) -> list[str]:
        request = self._span(start, end) | {
            "revision": str(revision),
            "keys_only": True,
            "limit": _LISTED_KEYS,
        }
        keys: list[str] = []
        while True:
            reply = await self.call("kv/range", request)
            keys += map(self._relative, reply.kvs)
            if not reply.more:
                return keys
            request["key"] = reply.kvs[-1].key + b"\0"

    async def read_keys(self, first: str, last: str, revision: int = 0) -> dict[str, bytes]:
        """From `first` to `last`, both included, in one reply. The caller keeps that small."""
        reply = await self.call("kv/range", self._span(first, last + "\0") | {"revision": str(revision)})
        return {self._relative(pair): pair.value for pair in reply.kvs}

    def _relative(self, pair: Pair) -> str:
        return pair.key.decode(errors="replace").removeprefix(self.location.prefix)

    # The parts of a transaction.

    def get(self, key: str) -> Request:
        return {"request_range": self._span(key)}

    def put(self, key: str, value: bytes | memoryview, lease: int = 0) -> Request:
        return {"request_put": self._span(key) | {"value": value, "lease": str(lease)}}

    def delete(self, start: str, end: str) -> Request:
        return {"request_delete_range": self._span(start, end)}

    def written_at(self, key: str, revision: int) -> Request:
        """Revision 0 means that the key is absent."""
        return self._span(key) | {"target": "MOD", "result": "EQUAL", "mod_revision": str(revision)}

    def holds(self, key: str, value: bytes | None) -> Request:
        if value is None:
            return self.written_at(key, 0)
        return self._span(key) | {"target": "VALUE", "result": "EQUAL", "value": value}

    def _span(self, start: str, end: str | None = None) -> Request:
        span = {"key": (self.location.prefix + start).encode()}
        if end is not None:
            span["range_end"] = (self.location.prefix + end).encode()
        return span
