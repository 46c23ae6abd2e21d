"""State in one SQLite file, which one daemon holds locked for as long as it runs."""

import os
import sqlite3
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

import trio

from apportion.allocator.daemon.storage.store import Changes, Store, check_format, damaged
from apportion.proto.errors import Refusal, quote

APPLICATION_ID = int.from_bytes(b"Appn")
_TABLE = """CREATE TABLE records (
    key TEXT PRIMARY KEY, value BLOB NOT NULL, checksum INTEGER NOT NULL
) WITHOUT ROWID"""


@asynccontextmanager
async def open_sqlite(path: Path, format_version: int) -> AsyncIterator[Store]:
    store = SqliteStore(path, format_version)
    try:
        await trio.to_thread.run_sync(store.open)
        yield store
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(store.close)


class SqliteStore(Store):
    def __init__(self, path: Path, format_version: int) -> None:
        self._path = Path(os.path.realpath(os.path.expanduser(path)))
        self._format_version = format_version
        self._database: sqlite3.Connection | None = None
        self._records: dict[str, bytes] = {}

    async def lead(self) -> dict[str, bytes]:
        await trio.lowlevel.checkpoint()
        records, self._records = self._records, {}
        return records

    async def commit(self, changes: Changes) -> None:
        await trio.to_thread.run_sync(self._write, changes)

    def open(self) -> None:
        with self._explained("opened"):
            with suppress(FileExistsError):
                self._path.touch(0o600, exist_ok=False)
            if self._path.is_dir():
                raise OSError("it is a directory")
            if self._path.stat().st_size == 1:  # SQLite would take it for empty, and overwrite it.
                raise damaged(self._path, "it is not a database")
            if self._beside("wal").exists():
                # A writer folds the log of a crashed daemon into the file, even if it then refuses the file.
                with closing(self._connect("ro")) as reader:
                    self._read(reader)
            self._database = database = self._connect("rw")
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.execute("PRAGMA synchronous = FULL")
            database.execute("PRAGMA fullfsync = ON")  # On macOS a plain fsync stops at the drive's cache.
            database.execute("BEGIN EXCLUSIVE")
            if _is_blank(database):
                database.execute(_TABLE)
                database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                database.execute(f"PRAGMA user_version = {self._format_version:d}")
            self._records = self._read(database)
            self._stored_version = _pragma(database, "user_version")
            database.execute("COMMIT")
            database.execute("PRAGMA journal_mode = WAL").fetchall()
            database.executescript("BEGIN EXCLUSIVE; COMMIT")  # Opens the log.
            self._beside("shm").unlink(missing_ok=True)  # The reader's; an exclusive writer needs none.
            self._identity = self._path.stat()

    def close(self) -> None:
        if self._database is not None:
            self._database.close()

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode={mode}"
        database = sqlite3.connect(uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False)
        database.text_factory = bytes  # Keys are decoded only once their checksums have passed.
        return database

    def _beside(self, suffix: str) -> Path:
        return Path(f"{self._path}-{suffix}")

    def _read(self, database: sqlite3.Connection) -> dict[str, bytes]:
        if _is_blank(database):
            return {}
        if _pragma(database, "application_id") != APPLICATION_ID:
            raise Refusal(
                f"{self._path} is another program's database and was left as it is: "
                "choose another file with --state",
                "unavailable",
            )
        check_format(self._path, _pragma(database, "user_version"), self._format_version)
        [verdict] = database.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != b"ok":
            raise damaged(self._path, quote(verdict.splitlines()[-1].decode(errors="replace")))
        records = {}
        for key, value, checksum in database.execute("SELECT key, value, checksum FROM records"):
            if not (type(key) is type(value) is bytes and checksum == _checksum(key, value)):
                raise damaged(self._path, f"record {quote(key)} does not match its checksum")
            records[key.decode()] = value
        return records

    def _write(self, changes: Changes) -> None:
        database = self._database
        assert database is not None
        kept = ((k, v, _checksum(k.encode(), v)) for k, v in changes.items() if v is not None)
        gone = ((key,) for key, value in changes.items() if value is None)
        with self._explained("written"):
            with database:
                database.execute("BEGIN")
                database.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", kept)
                database.executemany("DELETE FROM records WHERE key = ?", gone)
                if self._stored_version != self._format_version:
                    database.execute(f"PRAGMA user_version = {self._format_version:d}")
            self._stored_version = self._format_version
            # SQLite goes on writing to a deleted file, where no restart would find it.
            if not self._is_in_place():
                raise OSError("the file or its log was deleted or replaced")

    def _is_in_place(self) -> bool:
        present = self._path.exists() and self._beside("wal").exists()
        return present and os.path.samestat(self._identity, self._path.stat())

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:  # SQLite's own message quoted a damaged schema.
            raise damaged(self._path, "its schema is unreadable") from None
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise damaged(self._path, quote(str(error))) from None
            cause = getattr(error, "strerror", None) or error
            if code == sqlite3.SQLITE_BUSY:
                cause = (
                    "another daemon or program is using it. Stop that, or choose another file with --state"
                )
            raise Refusal(f"the state in {self._path} cannot be {verb}: {cause}", "unavailable") from None


def _is_blank(database: sqlite3.Connection) -> bool:
    return not any(_pragma(database, name) for name in ("schema_version", "application_id", "user_version"))


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key + b"\0"))
