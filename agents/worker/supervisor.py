"""The process that stands over each task: it starts it, keeps its output, stops it and records its ending.

A supervisor outlives its worker, so the two meet only in the run's folder. The worker runs this file as a
script, which forks a supervisor for each folder that it is sent. It imports only the standard library,
because a small process is quick to fork.
"""

import ctypes
import json
import math
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from typing import Any

RECORD = "run.json"
"""What to run. The worker writes it."""
STATUS = "status.jsonl"
"""A line when the task has started, and one when all of its processes are gone."""
SANDBOX = "sandbox"
STREAMS = ("stdout", "stderr")

_SEGMENTS = 4
_READ_BYTES = 2**16
_LEFTOVER_GRACE_SECONDS = 2.0
_KILL_AGAIN_SECONDS = 0.05
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl


def stat_of(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat that follow the name: state, parent, group, session and so on."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read().rpartition(b")")[2].split()


def all_processes() -> Iterator[tuple[int, list[bytes]]]:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if fields := stat_of(pid):
                yield pid, fields


def birth_of(pid: int) -> str:
    """Tells a process from every other that has had, or will have, its id."""
    with open("/proc/sys/kernel/random/boot_id", "rb", buffering=0) as file:
        return (file.read().strip() + b"/" + stat_of(pid)[19]).decode()


class _Stream:
    """One stream's output, in files named after their first byte's offset. Only the newest are kept."""

    def __init__(self, name: str, most_bytes: int) -> None:
        self._name = name
        self._segment_bytes = math.ceil(most_bytes / _SEGMENTS)
        self._segments: deque[str] = deque()
        self._file = -1
        self._written = self._room = 0

    def write(self, data: bytes) -> None:
        with suppress(OSError):  # A full disk costs output, and not the task.
            while data:
                if not self._room:
                    self._start_segment()
                count = os.write(self._file, data[: self._room])
                data, self._written, self._room = data[count:], self._written + count, self._room - count

    def _start_segment(self) -> None:
        if len(self._segments) == _SEGMENTS:
            os.unlink(self._segments.popleft())
        name = f"{self._name}.{self._written}"
        old, self._file = self._file, os.open(name, os.O_WRONLY | os.O_CREAT, 0o600)
        self._segments.append(name)
        self._room = self._segment_bytes
        if old >= 0:
            os.close(old)


class _Supervisor:
    def __init__(self, launch: dict[str, Any], orders: int, news: int) -> None:
        self._launch = launch
        self._orders = orders
        self._news = news
        self._status = os.open(STATUS, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._streams: dict[int, _Stream] = {}
        self._ending: dict[str, Any] = {}
        self._stop_at = time.monotonic() + (launch["max_runtime"] or math.inf)
        self._kill_at = math.inf
        self._terminated: set[int] = set()

    def run(self) -> None:
        # Orphans of the task become our children, so even one that has left its session cannot get away.
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        try:
            self._task = self._start()
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            self._record(_failure_to_start(error, self._launch))
            return
        self._record({"pid": self._task.pid, "birth": birth_of(self._task.pid), "supervisor": os.getpid()})
        while self._reap():
            self._wait(signals)
        for pipe in list(self._streams):
            while self._copy_output(pipe):
                pass
        self._record(self._ending)

    def _start(self) -> subprocess.Popen[bytes]:
        launch = self._launch
        group = launch["cgroup"] and os.open(f"{launch['cgroup']}/cgroup.procs", os.O_WRONLY | os.O_CREAT)
        with chdir(SANDBOX), _as_user(launch["user"]):
            pipes = [os.pipe() for _ in STREAMS]  # The user's own, so that it can open /dev/stdout.
            task = subprocess.Popen(
                launch["argv"],
                executable=launch["program"],
                env=launch["env"],
                cwd=launch["workdir"] or None,
                stdout=pipes[0][1],
                stderr=pipes[1][1],
                start_new_session=True,
                preexec_fn=(lambda: os.write(group, b"0")) if group else None,
            )
        for name, (reader, writer) in zip(STREAMS, pipes, strict=True):
            os.close(writer)
            os.set_blocking(reader, False)
            self._streams[reader] = _Stream(name, launch["log_bytes"])
        return task

    def _wait(self, signals: int) -> None:
        seconds = max(0.0, min(self._stop_at, self._kill_at, time.monotonic() + 3600) - time.monotonic())
        for ready in select.select([signals, self._orders, *self._streams], [], [], seconds)[0]:
            if ready == self._orders:
                for order in map(json.loads, os.read(ready, _READ_BYTES).splitlines()):
                    self._stop(**order)
            elif ready != signals:
                self._copy_output(ready)
            elif signal.SIGTERM in os.read(signals, _READ_BYTES):
                self._stop("shutdown")
        if time.monotonic() >= self._stop_at:
            self._stop("time")
        if time.monotonic() >= self._kill_at:
            _signal_groups(_groups_of_children(), signal.SIGKILL)
            self._kill_at = time.monotonic() + _KILL_AGAIN_SECONDS

    def _stop(self, cause: str, grace: float | None = None) -> None:
        """A second order can only shorten the grace period."""
        if not self._ending:
            self._ending["stopped"] = cause
        grace = self._launch["grace"] if grace is None else grace
        if grace:
            self._terminate()
        self._stop_at, self._kill_at = math.inf, min(self._kill_at, time.monotonic() + grace)

    def _terminate(self) -> None:
        """Each process group gets one SIGTERM."""
        groups = _groups_of_children() - self._terminated
        self._terminated |= groups
        _signal_groups(groups, signal.SIGTERM)

    def _reap(self) -> bool:
        """Returns whether any process is left."""
        reaped = False
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                reaped = True
                if child[0] == self._task.pid and self._task.returncode is None:
                    self._ending["code"] = self._task.returncode = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            return False
        if reaped and self._kill_at < math.inf:
            self._terminate()  # It may have left us orphans in other groups.
        elif reaped and self._ending:
            self._stop("", min(self._launch["grace"], _LEFTOVER_GRACE_SECONDS))
        return True

    def _copy_output(self, pipe: int) -> bool:
        """Returns whether there may be more."""
        try:
            data = os.read(pipe, _READ_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._streams[pipe].write(data)
            self._wake_worker()
        else:
            del self._streams[pipe]
        return bool(data)

    def _record(self, line: dict[str, Any]) -> None:
        with suppress(OSError):
            os.write(self._status, json.dumps(line).encode() + b"\n")
        self._wake_worker()

    def _wake_worker(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._news, b".")


def _groups_of_children() -> set[int]:
    """These ids cannot pass to other processes for as long as we do not reap the children."""
    me = str(os.getpid()).encode()
    return {int(fields[2]) for _, fields in all_processes() if fields[1] == me}


def _signal_groups(groups: set[int], number: int) -> None:
    for group in groups:
        with suppress(OSError):
            os.killpg(group, number)


def _failure_to_start(error: Exception, launch: dict[str, Any]) -> dict[str, Any]:
    """With a shell's exit codes: 127 for a program that is not found, and otherwise 126."""
    cause, path = getattr(error, "strerror", None) or str(error), getattr(error, "filename", None)
    if path is not None and path == launch["workdir"]:
        return {"code": 126, "error": f"cannot enter the working directory {path!r}: {cause}"}
    program, code = launch["program"], 127 if isinstance(error, FileNotFoundError) else 126
    # A folder on the PATH that the user cannot enter would otherwise be blamed for a mistyped name.
    places = (os.path.join(folder, program) for folder in os.get_exec_path(launch["env"]))
    if path is not None and "/" not in program and not any(map(os.path.exists, places)):
        code, cause = 127, "it is not on the PATH"
    if code == 127 and " " in program:
        cause += "; no shell reads the command, so give its words apart, or use sh -c"
    elif code == 127 and "/" in program and not os.path.isabs(program) and not launch["workdir"]:
        cause += "; a task starts in an empty directory, unless it has a workdir"
    elif isinstance(error, PermissionError) and launch["user"]:
        cause += f" to the user {launch['user']['name']}"
    return {"code": code, "error": f"cannot run {program[:200]!r}: {cause}"}


@contextmanager
def _as_user(user: dict[str, Any] | None) -> Iterator[None]:
    """Root stays in the saved id, which a program that is started meanwhile does not inherit.

    `Popen(user=...)` would enter the working directory while it was still root.
    """
    if user:
        os.setgroups(user["groups"])
        os.setgid(user["gid"])
        os.setresuid(user["uid"], user["uid"], 0)
    try:
        yield
    finally:
        if user:
            os.setresuid(0, 0, 0)


def _fork_supervisors(worker: socket.socket) -> None:
    """Each message is a run's folder, and comes with that run's two FIFOs."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)  # Tasks would inherit what `nohup` or `&` ignores.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        folder, fifos, _, _ = socket.recv_fds(worker, 4096, 2)
        if not folder:
            return
        if os.fork() == 0:
            try:
                worker.close()
                os.chdir(folder)
                with open(RECORD, "rb", buffering=0) as file:
                    launch = json.loads(file.read())["launch"]
                _Supervisor(launch, *fifos).run()
            finally:
                os._exit(0)
        for fifo in fifos:
            os.close(fifo)


if __name__ == "__main__":
    _fork_supervisors(socket.socket(fileno=int(sys.argv[1])))
