"""The real command, in processes of its own."""

import json
import queue
import subprocess
import sys
import threading
from contextlib import contextmanager

APPORTION = [sys.executable, "-m", "apportion.allocator.cli"]
PATIENCE_SECONDS = 60


def run(*arguments, **options):
    command = [*APPORTION, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, **options)


class Background:
    """A running command whose JSON log can be waited on."""

    def __init__(self, process):
        self.process = process
        self.lines = []
        self._unread = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stderr:
            for line in self.process.stderr:
                self.lines.append(line)
                self._unread.put(line)
        self._unread.put(None)

    def wait_for(self, event):
        while (line := self._unread.get(timeout=PATIENCE_SECONDS)) is not None:
            if line.startswith("{") and (entry := json.loads(line))["event"] == event:
                return entry
        raise AssertionError(f"it ended without logging {event!r}:\n{''.join(self.lines)}")

    def finish(self):
        """Wait for the exit, and return its code with all of standard error read."""
        while self._unread.get(timeout=PATIENCE_SECONDS) is not None:
            pass
        return self.process.wait(PATIENCE_SECONDS)


@contextmanager
def background(*arguments, **options):
    command = [*APPORTION, *map(str, arguments)]
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )
    try:
        yield Background(process)
    finally:
        process.kill()
        process.wait()


@contextmanager
def daemon(*arguments, state="memory", wire_port=0, port=0, **options):
    """`apportion serve` on free ports, which `.wire` and `.http` give as HOST:PORT."""
    ports = ("--wire-port", wire_port, "--port", port)
    with background("serve", *ports, "--state", state, *arguments, **options) as served:
        listening = served.wait_for("listening")
        served.wire, served.http = listening["wire"], listening["http"]
        yield served
