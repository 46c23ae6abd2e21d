"""Removes the folders of old runs, by age and by size."""

import math
import os
import shutil
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import trio

from apportion.agents.concurrency import Bell

_PAUSE_SECONDS = 1.0
_SPARED_SECONDS = 5.0
"""However large a folder is, its reader gets this long to fetch the last of the output."""
_BLOCK_BYTES = 512


class _Folder(NamedTuple):
    since: float
    path: str
    size: int


class Cleaner:
    def __init__(self, keep_seconds: float, keep_bytes: int) -> None:
        self._keep_seconds = keep_seconds
        self._keep_bytes = keep_bytes
        self._unmeasured: deque[tuple[float, str]] = deque()
        self._kept: deque[_Folder] = deque()
        self._total = 0
        self._added = Bell()

    def add(self, since: float, path: str) -> None:
        """A folder that has not been needed since then. The oldest must come first."""
        self._unmeasured.append((since, path))
        self._added.ring()

    def clear(self) -> None:
        """Remove what is due. It can take long."""
        while self._unmeasured:
            since, path = self._unmeasured.popleft()
            self._kept.append(_Folder(since, path, _size(path)))
            self._total += self._kept[-1].size
        while self._next_due() <= time.time():
            self._total -= self._kept[0].size
            _remove(self._kept.popleft().path)

    async def clear_forever(self) -> None:
        while True:
            added = self._added.next_ring()
            await trio.to_thread.run_sync(self.clear, abandon_on_cancel=True)
            await trio.sleep(_PAUSE_SECONDS)
            with trio.move_on_after(max(0.0, self._next_due() - time.time())):
                await added.wait()

    def _next_due(self) -> float:
        if not self._kept:
            return math.inf
        crowded = self._total > self._keep_bytes
        return self._kept[0].since + min(self._keep_seconds, _SPARED_SECONDS if crowded else math.inf)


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
