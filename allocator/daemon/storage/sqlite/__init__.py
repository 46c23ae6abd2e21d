"""State in one SQLite file, which one daemon writes and a backup may read meanwhile."""

import os
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from apportion.allocator.daemon.storage.sqlite import file
from apportion.allocator.daemon.storage.store import Changes, Store, damaged

_LOG_BYTES = 4 * 2**20
_COMMIT_OVERHEAD_BYTES = 16 * 2**10  # Even a small commit logs a few whole pages.


@asynccontextmanager
async def open_sqlite(path: Path, format_version: int) -> AsyncIterator[Store]:
    store = SqliteStore(path, format_version)
    try:
        await trio.to_thread.run_sync(store.open)
        yield store
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(store.close)


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


class SqliteStore(Store):
    def __init__(self, path: Path, format_version: int) -> None:
        self._path = real_path(path)
        self._log_path = file.beside(self._path, "wal")
        self._format_version = format_version
        self._database: sqlite3.Connection | None = None
        self._records: dict[str, bytes] = {}
        self._logged_bytes: int | None = None
        """Roughly, since the last checkpoint. None until the first commit."""

    async def lead(self) -> dict[str, bytes]:
        await trio.lowlevel.checkpoint()
        records, self._records = self._records, {}
        return records

    async def commit(self, changes: Changes) -> None:
        await trio.to_thread.run_sync(self._write, changes)

    def open(self) -> None:
        path = self._path
        with file.explained(path, "opened"):
            with suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)
            if path.is_dir():
                raise OSError(0, "it is a directory")
            if path.stat().st_size == 1:  # SQLite would take it for empty, and overwrite it.
                raise damaged(path, "it is not a database")
            if self._log_path.exists():
                file.read_with_log(path, self._format_version)
            self._database = database = file.connect(path, "mode=rw")
            database.execute("PRAGMA synchronous = FULL")
            database.execute("PRAGMA fullfsync = ON")  # On macOS a plain fsync stops at the drive's cache.
            self._records = self._claim(database)
            self._identity = path.stat()

    def close(self) -> None:
        if self._database is not None:
            self._database.close()

    def _claim(self, database: sqlite3.Connection) -> dict[str, bytes]:
        """Read the file, as its only user. Others may then read it, but none can claim it in this way."""
        file.is_blank(database)  # SQLite can give up an exclusive lock only if it has first read without one.
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.execute("BEGIN EXCLUSIVE")
        if blank := file.is_blank(database):
            file.create(database, self._format_version)
        records = file.read(self._path, database, self._format_version)
        if blank or file.pragma(database, "schema_version") == file.BACKUP_STAMP:
            file.restamp(database)
        database.execute("COMMIT")
        database.execute("PRAGMA locking_mode = NORMAL")
        if database.execute("PRAGMA journal_mode").fetchall() != [(b"wal",)]:
            database.execute("PRAGMA journal_mode = WAL").fetchall()
            return self._claim(database)  # Only with a log does a connection hold the file for good.
        database.execute("PRAGMA wal_autocheckpoint = 0")
        database.executescript("BEGIN IMMEDIATE; COMMIT")
        return records

    def _write(self, changes: Changes) -> None:
        database = self._database
        assert database is not None
        with file.explained(self._path, "written"):
            if self._logged_bytes is None:
                self._checkpoint(database)  # With the next, this tells the file from any copy made before.
            if self._logged_bytes is None or self._logged_bytes > _LOG_BYTES:
                self._checkpoint(database)
                self._logged_bytes = 0
            with database:
                database.execute("BEGIN")
                file.write(database, changes)
                if file.pragma(database, "user_version") != self._format_version:
                    database.execute(f"PRAGMA user_version = {self._format_version:d}")
            self._logged_bytes += _COMMIT_OVERHEAD_BYTES + sum(map(len, filter(None, changes.values())))
            # SQLite goes on writing to a deleted file, where no restart would find it.
            if not self._is_in_place():
                raise OSError(0, "the file or its log was deleted or replaced")

    def _checkpoint(self, database: sqlite3.Connection) -> None:
        """Fold the log into the file, and begin the next under a new stamp. A backup may hold that up."""
        busy, logged, folded = database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        if not busy and logged == folded:
            file.restamp(database)

    def _is_in_place(self) -> bool:
        present = self._path.exists() and self._log_path.exists()
        return present and os.path.samestat(self._identity, self._path.stat())
