"""The worker's directory: a folder for each run, of which the old ones are cleared by age and size."""

import fcntl
import hashlib
import math
import os
import re
import shutil
import stat
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import trio

from apportion.agents.concurrency import Bell
from apportion.agents.worker.folder import Record, RunFolder
from apportion.proto.errors import Refusal, quote

_FOLDER_NAME = re.compile(r"[0-9a-f]{24}")
_CLEAR_EVERY_SECONDS = 1.0
_SPARED_SECONDS = 5.0
"""However large a folder is, its reader gets this long to fetch the last of the output."""
_BLOCK_BYTES = 512


class _Retired(NamedTuple):
    since: float
    name: str
    size: int


class WorkDir:
    """Only one worker at a time can have it open."""

    def __init__(self, path: Path, worker_name: str) -> None:
        self.path = path.resolve()
        self._name = worker_name
        self._runs = self.path / "runs"
        self._unmeasured: list[tuple[float, str]] = []
        self._retiring = Bell()
        for folder in [*reversed(self._runs.parents), self._runs]:
            with suppress(FileExistsError):
                folder.mkdir()
                folder.chmod(0o711)  # Whatever the umask, tasks' user must be able to reach its sandbox.
        for folder in (self.path, self._runs):
            status = folder.lstat()
            if status.st_uid != os.geteuid() or status.st_mode & stat.S_IWOTH:
                raise Refusal(f"{folder} must belong to the worker's user, and not be writable by everyone")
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

    def folder(self, framework_id: str, task_id: str, run: str) -> RunFolder:
        """Named by a digest, so that nobody's text becomes a path."""
        digest = hashlib.sha256("\0".join((framework_id, task_id, run)).encode()).hexdigest()
        return RunFolder(self._runs / digest[:24])

    def unretired(self) -> Iterator[tuple[RunFolder, Record]]:
        """What an earlier worker left. The other folders go on the list for clearing."""
        for name in filter(_FOLDER_NAME.fullmatch, os.listdir(self._runs)):
            folder = RunFolder(self._runs / name)
            if (record := folder.record()) is None:
                self._unmeasured.append((folder.path.stat().st_mtime, name))
            elif self.registered_as in ("", self._name):
                yield folder, record
            else:
                other = quote(self.registered_as)
                raise Refusal(f"{self.path} holds the tasks of the worker {other}: start it with that --name")

    def retire(self, folder: RunFolder) -> None:
        folder.retire()
        self._unmeasured.append((time.time(), folder.path.name))
        self._retiring.ring()

    async def clear_forever(
        self,
        keep_seconds: float,
        keep_bytes: int,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Counts as started once it has cleared what was due at the start."""
        retired: deque[_Retired] = deque()
        total = 0

        def oldest_due() -> float:
            age = min(keep_seconds, _SPARED_SECONDS) if total > keep_bytes else keep_seconds
            return retired[0].since + age if retired else math.inf

        def clear(fresh: list[tuple[float, str]]) -> None:
            nonlocal total
            for since, name in sorted(fresh):
                retired.append(_Retired(since, name, _size(f"{self._runs}/{name}")))
                total += retired[-1].size
            while oldest_due() <= time.time():
                total -= retired[0].size
                _remove(f"{self._runs}/{retired.popleft().name}")

        while True:
            fresh, self._unmeasured = self._unmeasured, []
            retiring = self._retiring.next_ring()
            await trio.to_thread.run_sync(clear, fresh, abandon_on_cancel=True)
            task_status.started()
            task_status = trio.TASK_STATUS_IGNORED
            await trio.sleep(_CLEAR_EVERY_SECONDS)
            with trio.move_on_after(max(0.0, oldest_due() - time.time())):
                await retiring.wait()


def _size(top: str) -> int:
    blocks, folders = 0, [top]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                blocks += entry.stat(follow_symlinks=False).st_blocks
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return blocks * _BLOCK_BYTES


def _remove(top: str) -> None:
    """Links are never followed. A task may have left folders that even their owner cannot write in."""
    with suppress(RecursionError):
        shutil.rmtree(top, ignore_errors=True)
        if os.geteuid() and os.path.exists(top):
            for parent, folders, _ in os.walk(top):
                for path in (os.path.join(parent, name) for name in folders):
                    if not os.path.islink(path):
                        with suppress(OSError):
                            os.chmod(path, 0o700)
            shutil.rmtree(top, ignore_errors=True)
