"""A real cluster on this machine: a daemon and workers in processes of their own, set up by `init`."""

import io
import os
import ssl
from contextlib import ExitStack, contextmanager, redirect_stdout

from apportion.agents import connect
from apportion.allocator.cli.main import build_app
from apportion.bench.ports import reserved_port
from support.processes import background, daemon

ME = str(os.geteuid())


class Machines:
    def __init__(self, folder, stack, serve):
        self.folder = folder
        self.workers = {}
        self._stack = stack
        self._serve = serve
        self._options = {}
        self._port = stack.enter_context(reserved_port())
        with redirect_stdout(io.StringIO()):
            command = ["init", str(folder), "--host", "localhost", "--user", "alice", "--user", "bob"]
            build_app(command[:1])(command, result_action="return_value")
        self.start_daemon()

    def start_daemon(self):
        options = ("--config", self.folder / "apportion.toml", *self._serve)
        self.daemon = self._stack.enter_context(
            daemon(*options, state=self.folder / "state.db", wire_port=self._port)
        )

    def start_worker(self, name, *options, user=ME):
        """A name that has been started before gets the options that it had. The caller waits for it."""
        options = self._options.setdefault(name, options)
        where = ("--name", name, "--work-dir", self.folder / name, *(("--user", user) if user else ()))
        secret = {"APPORTION_SECRET": self.secret("worker"), "CUDA_VISIBLE_DEVICES": ""}
        signed_in = (
            "--master",
            self.daemon.wire,
            "--principal",
            "worker",
            "--ca-file",
            self.folder / "cert.pem",
        )
        worker = background("worker", *signed_in, *where, *options, env=os.environ | secret)
        self.workers[name] = self._stack.enter_context(worker)
        self._stack.callback(_stop, self.workers[name].process)
        return self.workers[name]

    def secret(self, principal):
        return (self.folder / f"{principal}.secret").read_text().strip()

    def signed_in(self, principal="admin"):
        files = (f"--secret-file={self.folder / principal}.secret", f"--ca-file={self.folder / 'cert.pem'}")
        return ["--master", self.daemon.wire, "--principal", principal, *files]

    def connect(self, principal="admin"):
        tls = ssl.create_default_context(cafile=self.folder / "cert.pem")
        return connect(self.daemon.wire, principal=principal, secret=self.secret(principal), tls=tls)


@contextmanager
def machines(folder, *serve):
    with ExitStack() as stack:
        yield Machines(folder, stack, serve)


def _stop(worker):
    """Gently, so that it ends its tasks."""
    worker.terminate()
    worker.wait(60)
