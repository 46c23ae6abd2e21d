"""Backups. One is a state file without a log, whichever kind of store it came from or goes to."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from apportion.allocator.daemon.storage.etcd import open_etcd
from apportion.allocator.daemon.storage.sqlite import file, real_path
from apportion.allocator.daemon.storage.store import Addresses, Changes, EtcdLogin, kind_of
from apportion.proto.errors import Refusal

_NOBODY = Addresses(None, None)


async def back_up(state: str, login: EtcdLogin, target: Path, format_version: int) -> int:
    """Returns the number of records. A daemon may be using the state meanwhile."""
    target = real_path(target)
    if target.exists() and not _is_backup(target):
        raise Refusal(f"{target} exists and is not a backup: choose another name", "conflict")
    if _is_etcd(state):
        async with open_etcd(state, login, _NOBODY, format_version) as store:
            records = await store.read()
    else:
        _check_distinct(real_path(Path(state)), target)
        records = _read_file(real_path(Path(state)), format_version)
    if not records:
        raise Refusal(f"there is no state in {state}: give the daemon's own --state or --config", "unknown")
    with _written_beside(target, records, format_version) as written:
        written.replace(target)
    return len(records)


async def restore(source: Path, state: str, login: EtcdLogin, format_version: int) -> tuple[int, Path | None]:
    """Returns the number of records, and where the file that was replaced has been kept."""
    if (source := real_path(source)).is_file() and not _is_sqlite(source):
        raise Refusal(f"{source} is not a backup, or is damaged")
    if not (records := _read_file(source, format_version)):
        raise Refusal(f"there is no state in {source}")
    if _is_etcd(state):
        async with open_etcd(state, login, _NOBODY, format_version) as store:
            await store.replace(records)
        return len(records), None
    _check_distinct(source, path := real_path(Path(state)))
    _check_replaceable(path)
    with _written_beside(path, records, format_version) as written:
        kept = _set_aside(path)
        written.replace(path)
    return len(records), kept


def _is_etcd(state: str) -> bool:
    if kind_of(state) == "memory":
        raise Refusal("state in memory cannot be backed up or restored")
    return kind_of(state) == "etcd"


def _check_distinct(source: Path, target: Path) -> None:
    if source == target:
        raise Refusal(f"the backup and the state cannot both be {source}")


def _is_sqlite(path: Path) -> bool:
    """An empty file is one, to SQLite."""
    with path.open("rb") as opened:
        return opened.read(16) in (b"", b"SQLite format 3\0")


def _is_backup(path: Path) -> bool:
    with suppress(sqlite3.Error):
        return path.is_file() and (not path.stat().st_size or file.own_stamp(path) == file.BACKUP_STAMP)
    return False


def _read_file(path: Path, format_version: int) -> dict[str, bytes]:
    with file.explained(path, "read"):
        if not path.is_file():
            raise OSError(0, "there is no such file")
        return file.read_with_log(path, format_version)


def _check_replaceable(path: Path) -> None:
    """Damage is no obstacle, but a running daemon is."""
    if path.exists() and not path.is_file():
        raise Refusal(f"{path} is not a file")
    try:
        with file.explained(path, "replaced"), closing(file.connect(path, "mode=rw")) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    except file.Busy:
        raise
    except Refusal:
        pass


def _set_aside(path: Path) -> Path | None:
    kept = next(name for number in count(1) if not (name := Path(f"{path}.replaced-{number}")).exists())
    for suffix in ("-wal", "-shm", "-journal", ""):
        with suppress(FileNotFoundError):
            os.rename(f"{path}{suffix}", f"{kept}{suffix}")
    return kept if kept.exists() else None


@contextmanager
def _written_beside(target: Path, records: Changes, format_version: int) -> Iterator[Path]:
    """Yields a whole file, on disk, to be moved into place."""
    with file.explained(target, "written"), tempfile.TemporaryDirectory(dir=target.parent) as folder:
        (written := Path(folder) / "state").touch(0o600)
        with closing(file.connect(written, "mode=rw")) as database, database:
            database.execute("BEGIN")
            file.create(database, format_version)
            file.write(database, records)
            database.execute(f"PRAGMA schema_version = {file.BACKUP_STAMP}")
        yield written
        descriptor = os.open(target.parent, os.O_RDONLY)
        os.fsync(descriptor)  # Otherwise a power cut could undo the move.
        os.close(descriptor)
