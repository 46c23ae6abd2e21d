"""The worker's end of the process that forks supervisors."""

import array
import os
import socket
import subprocess
import sys
from contextlib import suppress

import trio

from apportion.agents.worker import supervisor
from apportion.agents.worker.folder import RunFolder


class Launcher:
    """The process has an empty environment and a session of its own, and ends when its socket closes."""

    def __init__(self) -> None:
        self._turn = trio.StrictFIFOLock()
        self._start()

    async def supervise(self, folder: RunFolder) -> None:
        async with self._turn:
            with folder.supervisor_fifos() as fifos:
                rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fifos).tobytes())]
                try:
                    await self._socket.sendmsg([os.fsencode(folder.path)], rights)
                except ConnectionError:  # Somebody has killed it.
                    self.close()
                    self._start()
                    await self._socket.sendmsg([os.fsencode(folder.path)], rights)

    def close(self) -> None:
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=1)

    def _start(self) -> None:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", supervisor.__file__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                cwd="/",
                env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                start_new_session=True,
            )
        self._socket = trio.socket.from_stdlib_socket(ours)
