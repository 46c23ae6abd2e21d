"""The records in etcd, as a snapshot and the commits since.

    head                       the format, and the number of the last commit
    base                       the number of the commit at which the snapshot was taken
    log/NUMBER/PART.SIZE       a commit
    snapshot/NUMBER/PART.SIZE  every record as of that commit

An entry counts only once its marker, `head` or `base`, has moved to it, in the transaction that writes
its last part. So a commit of any size is whole or absent, and a usual one is a single request.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import trio

from apportion.allocator.daemon.storage.etcd import entries
from apportion.allocator.daemon.storage.etcd.election import Election
from apportion.allocator.daemon.storage.etcd.entries import entry_key
from apportion.allocator.daemon.storage.etcd.errors import EtcdError
from apportion.allocator.daemon.storage.etcd.gateway import Request
from apportion.allocator.daemon.storage.etcd.keys import Keys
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
    def __init__(self, keys: Keys, election: Election, format_version: int) -> None:
        self._keys = keys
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

    async def read(self) -> dict[str, bytes]:
        """Every record as of one moment, whoever leads."""
        revision = await self._keys.revision()
        self._head, self._base = [await self._read_marker(key, revision) for key in ("head", "base")]
        base, head = self._base.commit, self._head.commit
        if base:
            self._snapshot_bytes = await self._replay("snapshot", base, base, revision)
        self._log_bytes = await self._replay("log", base + 1, head, revision)
        # Only the next commit can have been begun. Anything later means that `head` was lost or set back.
        if base > head or await self._list("log", head + 2, _END, revision):
            raise damaged(self._keys.location, "the key 'head' is missing or out of date")
        return dict(self._records)

    async def load(self) -> dict[str, bytes]:
        """As `read`, for a new leader, which also clears away what its predecessor left unfinished."""
        records = await self.read()
        base, head = self._base.commit, self._head.commit
        await self._write(
            self._head, [self._delete("log", head + 1, _END), self._delete("snapshot", base + 1, _END)]
        )
        return records

    async def replace(self, records: Changes) -> None:
        """Put these in place of whatever is there, damaged or not, in one step. It ends this log's use."""
        keys = self._keys
        head = _Marker("head", stored=pair.value if (pair := await keys.read("head")) else None)
        names = [key for folder in ("log", "snapshot") for key in await self._list(folder, 0, _END)]
        number = 1 + max((int(text) for key in names if (text := key.split("/")[1]).isdecimal()), default=0)
        for part in entries.split("snapshot", number, records):
            await self._write(head, [keys.put(*part)])
        base = keys.put("base", msgspec.json.encode(_Position(self._format_version, number)))
        await self._write(
            head, [base, self._delete("log", 0, _END), self._delete("snapshot", 0, number)], number
        )

    async def append(self, changes: Changes) -> None:
        number = self._head.commit + 1
        parts = entries.split("log", number, changes)
        try:
            for count, part in enumerate(parts, 1):
                move_to = number if count == len(parts) else None
                await self._write(self._head, [self._keys.put(*part)], move_to)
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
            parts = await trio.to_thread.run_sync(entries.split, "snapshot", self._head.commit, self._records)
            self._snapshot_parts.extend(parts)
            self._snapshot_bytes = sum(len(value) for _, value in self._snapshot_parts)
            self._log_bytes = 0
        number = self._snapshot_commit
        for _ in range(min(most_parts, len(self._snapshot_parts))):
            put = self._keys.put(*self._snapshot_parts.popleft())
            if self._snapshot_parts:
                await self._write(self._base, [put])
            else:
                replaced = [self._delete("log", 0, number + 1), self._delete("snapshot", 0, number)]
                await self._write(self._base, [put, *replaced], move_to=number)

    async def _write(
        self, marker: _Marker, operations: Sequence[Request], move_to: int | None = None
    ) -> None:
        """One transaction, which does nothing after this leader's term or once the marker has moved on."""
        keys, election = self._keys, self._election
        stored = marker.stored
        if move_to is not None:
            stored = msgspec.json.encode(_Position(self._format_version, move_to))
            operations = [*operations, keys.put(marker.key, stored)]
        request = {
            "compare": [election.fence(), keys.holds(marker.key, marker.stored)],
            "success": operations,
            "failure": [keys.get(LEADER_KEY), keys.get(marker.key)],
        }
        try:
            reply = await keys.call("kv/txn", request, election.holds)
        except EtcdError as error:
            raise self._unwritable(error if election.holds() else "this daemon's lease has ended") from None
        if not reply.succeeded:
            if not election.is_mine(reply.found(0)):
                raise self._unwritable("this daemon no longer leads")
            # An earlier try got through although its answer did not, or else someone has interfered.
            if (found := reply.found(1)) is None or found.value != stored:
                raise self._unwritable(f"something else changed the key {marker.key!r}")
        if move_to is not None:
            marker.commit, marker.stored = move_to, stored

    async def _read_marker(self, key: str, revision: int = 0) -> _Marker:
        pair = await self._keys.read(key, revision)
        if pair is None:
            return _Marker(key)
        place = self._keys.location
        try:
            check_format(place, msgspec.json.decode(pair.value, type=_Format).format, self._format_version)
            return _Marker(key, msgspec.json.decode(pair.value, type=_Position).commit, pair.value)
        except (msgspec.DecodeError, UnicodeError):
            raise damaged(place, f"the key {key!r} is not Apportion's") from None

    async def _list(self, folder: str, start: int, end: int, revision: int = 0) -> list[str]:
        return await self._keys.list_keys(entry_key(folder, start), entry_key(folder, end), revision)

    async def _replay(self, folder: str, first: int, last: int, revision: int) -> int:
        """Apply these entries, and return how many bytes they count for."""
        values: dict[str, bytes] = {}
        for page in entries.pages(await self._list(folder, first, last + 1, revision)):
            values |= await self._keys.read_keys(page[0], page[-1], revision)
        found = entries.join(values)
        del values
        for number in range(first, last + 1):
            name = entry_key(folder, number)
            changes = entries.read(name, found.get(name, b""))
            if changes is None:
                raise damaged(self._keys.location, f"{name} is missing or does not match its checksum")
            self._apply(changes)
        return sum(_COMMIT_OVERHEAD_BYTES + len(whole) for whole in found.values())

    def _apply(self, changes: Changes) -> None:
        for key, value in changes.items():
            if value is None:
                self._records.pop(key, None)
            else:
                self._records[key] = value

    def _delete(self, folder: str, start: int, end: int) -> Request:
        return self._keys.delete(entry_key(folder, start), entry_key(folder, end))

    def _unwritable(self, cause: object) -> Refusal:
        return Refusal(f"the state in {self._keys.location} cannot be written: {cause}", "unavailable")
