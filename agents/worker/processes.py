"""Looking at a task's processes from outside: their memory, and those that have lost their supervisor."""

import os
import signal
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from apportion.agents.worker.supervisor import all_processes, birth_of, stat_of

# Indices into `stat_of`.
_STATE, _PARENT, _SESSION, _STARTED, _RESIDENT_PAGES = 0, 1, 3, 19, 21
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class ProcessTree:
    """The machine's live processes at one moment."""

    def __init__(self) -> None:
        self.stats = {pid: fields for pid, fields in all_processes() if fields[_STATE] != b"Z"}
        self._children: defaultdict[int, list[int]] = defaultdict(list)
        for pid, fields in self.stats.items():
            self._children[int(fields[_PARENT])].append(pid)

    def descendants(self, pids: Iterable[int]) -> Iterator[int]:
        waiting = list(pids)
        while waiting:
            children = self._children.pop(waiting.pop(), [])
            waiting += children
            yield from children


def over_their_memory(limits: Mapping[int, int]) -> set[int]:
    """Of some supervisors, each with a limit in bytes, those whose tasks use more."""
    tree, over = ProcessTree(), set()
    for supervisor, limit in limits.items():
        resident = {
            pid: int(tree.stats[pid][_RESIDENT_PAGES]) * _PAGE_BYTES for pid in tree.descendants([supervisor])
        }
        if sum(resident.values()) > limit and sum(map(_own_bytes, resident, resident.values())) > limit:
            over.add(supervisor)
    return over


def _own_bytes(pid: int, resident: int) -> int:
    """Slow but fair: pages that a forked process shares count once, and mapped files do not count."""
    with suppress(OSError):
        rows = map(str.split, Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
        if sizes := [int(row[1]) * 1024 for row in rows if row[0] in ("Pss_Anon:", "Pss_Shmem:")]:
            return sum(sizes)
    return resident


def kill_strays(pid: int, birth: str, marker: str) -> bool:
    """Kill what is left of a task whose supervisor has died. Returns whether there was anything.

    An id proves nothing by now. A process is the task's if it has the first process's id and birth, or
    has `marker` in its environment, or descends from such a one, or shares the task's session with one.
    """
    tree = ProcessTree()
    boot, _, tick = birth.partition("/")
    if birth and not birth_of(os.getpid()).startswith(boot):
        return False
    younger = {each: fields for each, fields in tree.stats.items() if int(fields[_STARTED]) >= int(tick or 0)}
    strays = {each for each in younger if _has_variable(each, marker)}
    if pid in younger and younger[pid][_STARTED].decode() == tick:
        strays.add(pid)
    session = {each for each, fields in younger.items() if pid and int(fields[_SESSION]) == pid}
    if strays & session:
        strays |= session
    strays.update(list(tree.descendants(strays)))
    return any([_kill(each, tree.stats[each][_STARTED]) for each in strays - {os.getpid()}])  # noqa: C419


def _has_variable(pid: int, variable: str) -> bool:
    try:
        return os.fsencode(variable) in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    except OSError:
        return False


def _kill(pid: int, started: bytes) -> bool:
    """Through a handle, which stays with one process, taken before the last look at which one that is."""
    with suppress(OSError, IndexError), open(os.pidfd_open(pid), "rb", buffering=0) as handle:
        if stat_of(pid)[_STARTED] == started:
            signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
            return True
    return False
