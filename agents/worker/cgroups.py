"""Control groups: the limits that the worker lives within, and a group with limits for each task."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from apportion.proto.errors import Refusal

_CONTROLLERS = ("cpu", "memory")
_WORKER_GROUP = "apportion-worker"
_PERIOD_MICROSECONDS = 100_000
_LEAST_QUOTA_MICROSECONDS = 1000


def cpu_limit(root: Path) -> float:
    """The CPUs that this process's groups allow it, in either version of cgroups."""
    limit = math.inf
    for group in _own_groups(root, "") + _own_groups(root, "cpu"):
        words = _words(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():
            limit = min(limit, int(words[0]) / int(words[1]))
    return limit


def memory_limit(root: Path) -> float:
    """Likewise, in bytes."""
    groups = _own_groups(root, "") + _own_groups(root, "memory")
    words = _words(*(group / name for group in groups for name in ("memory.max", "memory.limit_in_bytes")))
    return min((int(word) for word in words if word.isdigit()), default=math.inf)


class TaskGroups:
    """A cgroup (version 2) beneath which the worker makes one for each task."""

    def __init__(self, parent: Path | None = None, root: Path = Path("/")) -> None:
        """Without `parent` it takes the worker's own. Raises a `Refusal` that says why it may not."""
        self._parent = parent.resolve() if parent else _own_parent(root)
        if missing := set(_CONTROLLERS) - set(_words(self._parent / "cgroup.controllers")):
            raise Refusal(f"{self._parent} has no cgroup v2 controller for {' or '.join(sorted(missing))}")
        try:
            self._enable_controllers(is_own=parent is None)
            (probe := self._parent / _WORKER_GROUP).mkdir(exist_ok=True)
            (probe / "cgroup.procs").open("a").close()
        except OSError as error:
            raise Refusal(f"cannot change {self._parent}: {error.strerror}") from None

    def create(self, name: str, cpus: float, memory_bytes: int) -> Path:
        """An amount of zero is no limit."""
        group = self._parent / f"apportion-{name}"
        group.mkdir(exist_ok=True)
        if cpus:
            quota = max(_LEAST_QUOTA_MICROSECONDS, round(cpus * _PERIOD_MICROSECONDS))
            (group / "cpu.max").write_text(f"{quota} {_PERIOD_MICROSECONDS}")
        if memory_bytes:
            (group / "memory.max").write_text(str(memory_bytes))
            (group / "memory.oom.group").write_text("1")
            with suppress(OSError):  # A kernel that does not account for swap has no such file.
                (group / "memory.swap.max").write_text("0")
        return group

    def _enable_controllers(self, is_own: bool) -> None:
        control = self._parent / "cgroup.subtree_control"
        if set(_CONTROLLERS) <= set(_words(control)):
            return
        if is_own:
            # A group that hands controllers down may hold no process, so the worker moves beneath it.
            if len(_words(self._parent / "cgroup.procs")) > 1:
                raise Refusal(f"the worker shares {self._parent} with other processes")
            (self._parent / _WORKER_GROUP).mkdir(exist_ok=True)
            (self._parent / _WORKER_GROUP / "cgroup.procs").write_text("0")
        control.write_text(" ".join(f"+{name}" for name in _CONTROLLERS))


def ran_out_of_memory(group: Path) -> bool:
    words = _words(group / "memory.events")
    return dict(zip(words[::2], words[1::2], strict=False)).get("oom_kill", "0") != "0"


def kill_group(group: Path) -> None:
    with suppress(OSError):
        (group / "cgroup.kill").write_text("1")


def remove_group(group: Path) -> None:
    with suppress(OSError):
        group.rmdir()


def _own_parent(root: Path) -> Path:
    groups = _own_groups(root, "")
    if not groups:
        raise Refusal("cgroups v2 are not mounted")
    return groups[0].parent if groups[0].name == _WORKER_GROUP else groups[0]


def _own_groups(root: Path, controller: str) -> list[Path]:
    """This process's group for a controller of version 1, or "" for version 2, and then its ancestors."""
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, own = line.split(":", 2)
        if controller in controllers.split(","):
            for mounted, mount_point in _mounts(root, controller):
                if PurePosixPath(own).is_relative_to(mounted):
                    inner = PurePosixPath(own).relative_to(mounted)
                    return [mount_point / each for each in (inner, *inner.parents)]
    return []


def _mounts(root: Path, controller: str) -> Iterator[tuple[str, Path]]:
    """Which part of the hierarchy is mounted, and where. A container sees only its own part."""
    for line in _lines(root / "proc/self/mountinfo"):
        place, _, source = line.partition(" - ")
        kind, options = source.split()[0], source.split()[-1].split(",")
        if (kind == "cgroup" and controller in options) if controller else kind == "cgroup2":
            mounted, mount_point = place.split()[3:5]
            yield mounted, root / mount_point.lstrip("/")


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []


def _words(*paths: Path) -> list[str]:
    return [word for path in paths for line in _lines(path) for word in line.split()]
