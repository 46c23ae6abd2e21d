"""The records in etcd, as a snapshot and the commits since.

    head                  the format, and the number of the last commit
    base                  the number of the commit at which the snapshot was taken
    log/NUMBER/PART       a commit
    snapshot/NUMBER/PART  every record as of that commit

An entry counts only once its marker, `head` or `base`, has moved to it, in the transaction that writes
its last part. So a commit of any size is whole or absent, and a usual one is a single request.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from apportion.allocator.daemon.storage.etcd import entries
from apportion.allocator.daemon.storage.etcd.election import Election
from apportion.allocator.daemon.storage.etcd.entries import entry_key
from apportion.allocator.daemon.storage.etcd.gateway import EtcdError, Gateway, Request
from apportion.allocator.daemon.storage.etcd.lease import LEADER_KEY
from apportion.allocator.daemon.storage.store import Changes, check_format, damaged
from apportion.proto.errors import Refusal

_SMALLEST_LOG_BYTES = 2**20
_COMMIT_OVERHEAD_BYTES = 2**10  # What a key costs to read back, so that many small commits count too.
_END = 10**16 - 1


class _Format(msgspec.Struct):
    format: int


class _Position(_Format):
    commit: int


@dataclass
class _Marker:
    key: str
    commit: int = 0
    stored: bytes | None = None


class Log:
    def __init__(self, gateway: Gateway, election: Election, format_version: int) -> None:
        self._gateway = gateway
        self._election = election
        self._format_version = format_version
        self._head, self._base = _Marker("head"), _Marker("base")
        self._records: dict[str, bytes] = {}
        self._log_bytes = self._snapshot_bytes = 0
        self._snapshot_commit = 0
        self._snapshot_parts: deque[tuple[str, memoryview]] = deque()

    async def check(self) -> None:
        """Refuse a newer format before standing for election."""
        await self._read_marker("head")

    async def load(self) -> dict[str, bytes]:
        self._head, self._base = await self._read_marker("head"), await self._read_marker("base")
        base, head = self._base.commit, self._head.commit
        if base:
            self._snapshot_bytes = await self._replay("snapshot", base, base)
        self._log_bytes = await self._replay("log", base + 1, head)
        # Only the next commit can have been begun. Anything later means that `head` was lost or set back.
        if base > head or await self._gateway.read_range(entry_key("log", head + 2), entry_key("log", _END)):
            raise damaged(self._gateway.location, "the key 'head' is missing or out of date")
        unfinished = [self._delete("log", head + 1, _END), self._delete("snapshot", base + 1, _END)]
        await self._write(self._head, unfinished)
        return dict(self._records)

    async def append(self, changes: Changes) -> None:
        number = self._head.commit + 1
        parts = entries.split("log", number, changes)
        try:
            for count, part in enumerate(parts, 1):
                move_to = number if count == len(parts) else None
                await self._write(self._head, [self._gateway.put(*part)], move_to)
            self._apply(changes)
            self._log_bytes += _COMMIT_OVERHEAD_BYTES + sum(len(value) for _, value in parts)
            await self._continue_snapshot(most_parts=2 * len(parts))
        except BaseException:
            self._election.resign()  # Only the next leader can tell how far it got.
            raise

    async def _continue_snapshot(self, most_parts: int) -> None:
        """Once the log outgrows the snapshot, write a new one, spread over commits so none waits long."""
        if not self._snapshot_parts and self._log_bytes > max(self._snapshot_bytes, _SMALLEST_LOG_BYTES):
            self._snapshot_commit = self._head.commit
            self._snapshot_parts.extend(entries.split("snapshot", self._head.commit, self._records))
            self._snapshot_bytes = sum(len(value) for _, value in self._snapshot_parts)
            self._log_bytes = 0
        number = self._snapshot_commit
        for _ in range(min(most_parts, len(self._snapshot_parts))):
            put = self._gateway.put(*self._snapshot_parts.popleft())
            if self._snapshot_parts:
                await self._write(self._base, [put])
            else:
                replaced = [self._delete("log", 0, number + 1), self._delete("snapshot", 0, number)]
                await self._write(self._base, [put, *replaced], move_to=number)

    async def _write(
        self, marker: _Marker, operations: Sequence[Request], move_to: int | None = None
    ) -> None:
        """One transaction, which does nothing after this leader's term or once the marker has moved on."""
        gateway, election = self._gateway, self._election
        stored = marker.stored
        if move_to is not None:
            stored = msgspec.json.encode(_Position(self._format_version, move_to))
            operations = [*operations, gateway.put(marker.key, stored)]
        request = {
            "compare": [election.fence(), gateway.holds(marker.key, marker.stored)],
            "success": operations,
            "failure": [gateway.get(LEADER_KEY), gateway.get(marker.key)],
        }
        try:
            reply = await gateway.call("kv/txn", request, election.leads)
        except EtcdError as error:
            raise self._unwritable(error if election.leads() else "this daemon's lease has ended") from None
        if not reply.succeeded:
            if not election.is_mine(reply.found(0)):
                raise self._unwritable("this daemon no longer leads")
            # An earlier try got through although its answer did not, or else someone has interfered.
            if (found := reply.found(1)) is None or found.value != stored:
                raise self._unwritable(f"something else changed the key {marker.key!r}")
        if move_to is not None:
            marker.commit, marker.stored = move_to, stored

    async def _read_marker(self, key: str) -> _Marker:
        pair = await self._gateway.read(key)
        if pair is None:
            return _Marker(key)
        place = self._gateway.location
        try:
            check_format(place, msgspec.json.decode(pair.value, type=_Format).format, self._format_version)
            return _Marker(key, msgspec.json.decode(pair.value, type=_Position).commit, pair.value)
        except (msgspec.DecodeError, UnicodeError):
            raise damaged(place, f"the key {key!r} is not Apportion's") from None

    async def _replay(self, folder: str, first: int, last: int) -> int:
        """Apply these entries, and return how many bytes they count for."""
        pairs = await self._gateway.read_range(entry_key(folder, first), entry_key(folder, last + 1))
        found = entries.join(pairs)
        for number in range(first, last + 1):
            name = entry_key(folder, number)
            changes = entries.read(name, found.get(name, b""))
            if changes is None:
                raise damaged(self._gateway.location, f"{name} is missing or does not match its checksum")
            self._apply(changes)
        return sum(_COMMIT_OVERHEAD_BYTES + len(whole) for whole in found.values())

    def _apply(self, changes: Changes) -> None:
        for key, value in changes.items():
            if value is None:
                self._records.pop(key, None)
            else:
                self._records[key] = value

    def _delete(self, folder: str, start: int, end: int) -> Request:
        return self._gateway.delete(entry_key(folder, start), entry_key(folder, end))

    def _unwritable(self, cause: object) -> Refusal:
        return Refusal(f"the state in {self._gateway.location} cannot be written: {cause}", "unavailable")
