"""The layout of a state file, and reading one with every check.

A backup that is copied over the file of a killed daemon finds that daemon's `-wal` beside it, and SQLite
would mix the two. So the file's header holds a *stamp*, in the place of SQLite's schema version. It changes
after each checkpoint, and names the stamp before it. A log belongs to the file only if their stamps are the
same, or the log's follows the file's.
"""

import os
import secrets
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from apportion.allocator.daemon.storage.store import Changes, check_format, damaged
from apportion.allocator.master.slices import chunks
from apportion.proto.errors import Refusal, quote

APPLICATION_ID = int.from_bytes(b"Appn")
BACKUP_STAMP = 2**30
"""That of a file which `apportion backup` wrote, and which therefore has no log."""
_LINK = 2**15
_PROBE_BYTES = 2**16
_ROWS_AT_ONCE = 300  # Older SQLite takes 999 parameters.
# With a rowid, or each search that passed a large record would read the whole of it to compare its key.
_TABLE = "CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB NOT NULL, checksum INTEGER NOT NULL)"


class Busy(Refusal):
    """Another daemon or program has the file."""


def connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{path.as_uri()}?{options}"
    database = sqlite3.connect(uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False)
    database.text_factory = bytes  # Keys are decoded only once their checksums have passed.
    return database


def beside(path: Path, suffix: str) -> Path:
    return Path(f"{path}-{suffix}")


def is_blank(database: sqlite3.Connection) -> bool:
    return not any(pragma(database, name) for name in ("schema_version", "application_id", "user_version"))


def create(database: sqlite3.Connection, format_version: int) -> None:
    database.execute(_TABLE)
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {format_version:d}")


def write(database: sqlite3.Connection, changes: Changes) -> None:
    """Many rows a statement, since after each this thread must wait for a busy actor to give way."""
    kept = [key for key, value in changes.items() if value is not None]
    for keys in chunks(kept, _ROWS_AT_ONCE):
        rows = ((key, changes[key], _checksum(key.encode(), changes[key] or b"")) for key in keys)
        statement = f"INSERT OR REPLACE INTO records VALUES {','.join(['(?, ?, ?)'] * len(keys))}"
        database.execute(statement, list(chain.from_iterable(rows)))
    for keys in chunks([key for key, value in changes.items() if value is None], _ROWS_AT_ONCE):
        database.execute(f"DELETE FROM records WHERE key IN ({','.join('?' * len(keys))})", keys)


def restamp(database: sqlite3.Connection) -> None:
    stamp = pragma(database, "schema_version") % _LINK * _LINK + 1 + secrets.randbelow(_LINK - 1)
    database.execute(f"PRAGMA schema_version = {stamp}")


def read(path: Path, database: sqlite3.Connection, format_version: int) -> dict[str, bytes]:
    if is_blank(database):
        return {}
    if pragma(database, "application_id") != APPLICATION_ID:
        raise Refusal(
            f"{path} is another program's database and was left as it is: choose another file", "conflict"
        )
    check_format(path, pragma(database, "user_version"), format_version)
    [verdict] = database.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != b"ok":
        raise damaged(path, quote(verdict.splitlines()[-1].decode(errors="replace")))
    records = {}
    for key, value, checksum in database.execute("SELECT key, value, checksum FROM records"):
        if not (type(key) is type(value) is bytes and checksum == _checksum(key, value)):
            raise damaged(path, f"record {quote(key)} does not match its checksum")
        records[key.decode()] = value
    return records


def read_with_log(path: Path, format_version: int) -> dict[str, bytes]:
    """As of one moment, changing nothing, whether or not a daemon has the file."""
    logged = beside(path, "wal").exists()
    # A writer would fold a killed daemon's log into the file. A reader would leave an empty log behind.
    with closing(connect(path, "mode=ro" if logged else "mode=rw")) as database:
        database.execute("PRAGMA writable_schema = ON")  # The header is read even if the rest is a mixture.
        database.execute("BEGIN")
        stamp = pragma(database, "schema_version")
        if logged and beside(path, "wal").stat().st_size and not _follows(stamp, own_stamp(path)):
            raise Refusal(
                f"{path}-wal does not belong to {path}, as when a backup is copied over the file of a killed"
                " daemon. Both were left as they are. To start from the file, delete the -wal",
                "unavailable",
            )
        return read(path, database, format_version)


def own_stamp(path: Path) -> int:
    """In the file itself, whatever its log says."""
    with closing(connect(path, "immutable=1")) as database:
        database.execute("PRAGMA writable_schema = ON")  # A checkpoint may have been cut short.
        return pragma(database, "schema_version")


def pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


@contextmanager
def explained(path: Path, verb: str) -> Iterator[None]:
    """Turn SQLite's and the system's errors into refusals that name the cause."""
    try:
        yield
    except UnicodeDecodeError:  # SQLite's own message quoted a damaged schema.
        raise damaged(path, "its schema is unreadable") from None
    except (sqlite3.Error, OSError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise damaged(path, quote(str(error))) from None
        failure = f"the state in {path} cannot be {verb}"
        if code == sqlite3.SQLITE_BUSY:
            raise Busy(
                f"{failure}: another daemon or program is using it. Stop that first", "unavailable"
            ) from None
        cause = getattr(error, "strerror", None) or _disk_fault(path) or error
        raise Refusal(f"{failure}: {cause}", "unavailable") from None


def _follows(logs: int, files: int) -> bool:
    return files != BACKUP_STAMP and (logs == files or logs // _LINK == files % _LINK)


def _disk_fault(path: Path) -> str | None:
    """SQLite says only "disk I/O error" or "unable to open", so the system is asked the same."""
    for each in (path, beside(path, "wal"), beside(path, "shm")):
        if each.exists() and not os.access(each, os.W_OK):
            return f"{each.name} is read-only, or its disk is"
    try:
        with tempfile.TemporaryFile(dir=path.parent) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return f"its folder cannot be written ({error.strerror})"
    return None


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key + b"\0"))
