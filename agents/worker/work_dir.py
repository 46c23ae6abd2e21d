"""The worker's directory: a folder for each run, and the name under which it has registered."""

import fcntl
import hashlib
import os
import re
import shutil
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from apportion.agents.worker.cleaner import Cleaner
from apportion.agents.worker.folder import Record, RunFolder
from apportion.proto.errors import Refusal, quote

_FOLDER_NAME = re.compile(r"[0-9a-f]{24}")
_KEPT_SHARE_OF_DISK = 0.25


class WorkDir:
    """Only one worker at a time can have it open."""

    def __init__(self, path: Path, worker_name: str, keep_seconds: float, keep_bytes: int | None) -> None:
        self.path = path.resolve()
        self._name = worker_name
        self._runs = self.path / "runs"
        for folder in [*reversed(self._runs.parents), self._runs]:
            with suppress(FileExistsError):
                folder.mkdir()
                folder.chmod(0o711)  # Whatever the umask, tasks' user must be able to reach its sandbox.
        for folder in (self.path, self._runs):
            status = folder.lstat()
            if status.st_uid != os.geteuid() or status.st_mode & stat.S_IWOTH:
                raise Refusal(f"{folder} must belong to the worker's user, and not be writable by everyone")
        if keep_bytes is None:
            keep_bytes = int(shutil.disk_usage(self.path).total * _KEPT_SHARE_OF_DISK)
        self.cleaner = Cleaner(keep_seconds, keep_bytes)
        self._lock = os.open(self._runs, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise Refusal(f"another worker is using {self.path}: give this one its own --name") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._lock)

    @property
    def registered_as(self) -> str:
        """The name under which a worker here last joined a cluster, unless it has left."""
        with suppress(FileNotFoundError):
            return (self.path / "registered").read_text(encoding="utf-8", errors="replace")
        return ""

    def note_registered(self, registered: bool) -> None:
        if self.registered_as != (name := self._name if registered else ""):
            (self.path / "registered").write_text(name, encoding="utf-8")

    def closed_to(self, uid: int) -> Path | None:
        """A folder on the way here that the user may not pass through, as `nobody` may not through /root."""
        way = ((folder, folder.stat()) for folder in self._runs.parents)
        closed = (
            each for each, status in way if uid not in (0, status.st_uid) and not status.st_mode & 0o011
        )
        return next(closed, None)

    def folder(self, framework_id: str, task_id: str, run: str) -> RunFolder:
        """Named by a digest, so that nobody's text becomes a path."""
        digest = hashlib.sha256("\0".join((framework_id, task_id, run)).encode()).hexdigest()
        return RunFolder(self._runs / digest[:24])

    def recover(self) -> list[tuple[RunFolder, Record]]:
        """The runs that an earlier worker left unretired. The other folders go to the cleaner."""
        runs, retired = [], []
        for name in filter(_FOLDER_NAME.fullmatch, os.listdir(self._runs)):
            folder = RunFolder(self._runs / name)
            if record := folder.record():
                runs.append((folder, record))
            else:
                retired.append((folder.path.stat().st_mtime, str(folder.path)))
        if runs and self.registered_as not in ("", self._name):
            other = quote(self.registered_as)
            raise Refusal(f"{self.path} holds the tasks of the worker {other}: start it with that --name")
        for since, path in sorted(retired):
            self.cleaner.add(since, path)
        return runs

    def retire(self, folder: RunFolder) -> None:
        folder.retire()
        self.cleaner.add(time.time(), str(folder.path))
