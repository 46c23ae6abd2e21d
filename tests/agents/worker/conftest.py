import json
import os
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from apportion.allocator.cli.main import build_app
from apportion.proto import Refusal
from support.processes import APPORTION
from support.workers import machines as start_machines

collect_ignore_glob = [] if sys.platform == "linux" else ["*"]


class Done(NamedTuple):
    code: object
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def machines(tmp_path_factory):
    """Two workers. Each test leaves them as it found them: registered, and with nothing running."""
    with start_machines(tmp_path_factory.mktemp("cluster"), "--preemption") as started:
        started.start_worker("one", "--resources", "cpus:4;mem:1024;gpus:2", "--label", "disk=fast")
        started.start_worker("two", "--resources", "cpus:4;mem:1024;gpus:0", "--max-log-mib", 1)
        for worker in started.workers.values():
            worker.wait_for("registered")
        yield started


@pytest.fixture
def apportion(machines, capfd):
    """Runs a command in this process, which is much quicker than in one of its own."""

    def run(name, *arguments, who="admin"):
        command = [name, *machines.signed_in(who), *map(str, arguments)]
        try:
            code = build_app([name])(command, result_action="return_value") or 0
        except SystemExit as exit:
            code = exit.code
        except Refusal as refusal:
            code = refusal
        return Done(code, *capfd.readouterr())

    return run


@pytest.fixture
def attached(machines):
    """Starts `apportion run` in a process of its own."""

    @contextmanager
    def start(*arguments):
        command = [*APPORTION, "run", *machines.signed_in(), *map(str, arguments)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
            try:
                yield run
            finally:
                run.kill()

    return start


@pytest.fixture
def gate(tmp_path):
    """A FIFO at which a task waits, with `read word < GATE`, until the test writes a line to it."""
    os.mkfifo(path := tmp_path / "gate")
    return path
