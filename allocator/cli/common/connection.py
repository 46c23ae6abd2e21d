"""The options and the life cycle that every command which talks to a daemon shares."""

import os
import signal
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import trio
from cyclopts import Group, Parameter

from apportion.agents import Client, connect
from apportion.agents.client.reconnecting import Dial
from apportion.agents.concurrency import background
from apportion.proto.errors import Refusal

_T = TypeVar("_T")
WAIT_SECONDS = 3.0
"""How long workers and simulators wait for a daemon that was started along with them."""


@Parameter(name="*", group=Group("Connection", sort_key=1), negative="")
@dataclass(frozen=True, kw_only=True)
class Connection:
    master: Annotated[str, Parameter(env_var="APPORTION_MASTER")] = "127.0.0.1:5055"
    """HOST:PORT of the daemon's wire port, or several with commas between."""
    principal: Annotated[str, Parameter(env_var="APPORTION_PRINCIPAL", show_default=False)] = ""
    """Who to sign in as. The secret comes from --secret-file, or else from APPORTION_SECRET."""
    secret_file: Annotated[Path | None, Parameter(env_var="APPORTION_SECRET_FILE")] = None
    """A file that holds the principal's secret."""
    tls: Annotated[bool, Parameter(show_default=False)] = False
    """Use TLS, trusting the system's certificate authorities."""
    ca_file: Annotated[Path | None, Parameter(env_var="APPORTION_CA_FILE")] = None
    """Use TLS, trusting the certificates in this PEM file."""

    def dial(self, wait: float = 0.0) -> Dial:
        """What makes each connection of a command that outlasts a restart of the daemon."""
        dial = partial(connect, self.master, wait=wait, **self.credentials())
        return dial if self.principal else partial(_as_nobody, dial)

    def credentials(self) -> dict[str, Any]:
        """The keywords for `connect` and `simulate`."""
        secret = self._secret()
        if self.principal and not secret:
            raise Refusal("--principal needs its secret, in --secret-file or APPORTION_SECRET")
        return {"principal": self.principal, "secret": secret, "tls": self._tls()}

    def _secret(self) -> str:
        if self.secret_file is None:
            return os.environ.get("APPORTION_SECRET", "")
        try:
            return self.secret_file.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise Refusal(f"{self.secret_file} is not UTF-8 text") from None

    def _tls(self) -> ssl.SSLContext | bool:
        if self.ca_file is None:
            return self.tls
        try:
            return ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise Refusal(f"cannot use {self.ca_file}: {cause}") from None


@asynccontextmanager
async def _as_nobody(dial: Dial) -> AsyncIterator[Client]:
    """Beside the files of `init`, a failure most likely means a new shell that has not signed in."""
    async with AsyncExitStack() as stack:
        try:
            client = await stack.enter_async_context(dial())
        except Refusal as refusal:
            if scripts := sorted(
                each for each in Path().glob("*.env") if each.with_suffix(".secret").exists()
            ):
                hint = f"no --principal was given: a user signs in with `. ./{scripts[0]}`"
                raise Refusal(f"{refusal} ({hint})", refusal.code) from None
            raise
        yield client


def run(connection: Connection, work: Callable[[Client], Awaitable[_T]]) -> _T:
    """Connect, and return what `work` returns. Ctrl-C and SIGTERM end the program without a traceback."""

    async def connected() -> _T:
        async with connection.dial()() as client:
            return await work(client)

    try:
        return trio.run(connected)
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None


def run_interruptibly(work: Callable[[], Awaitable[_T]]) -> _T:
    """A signal cancels `work` and exits with the usual code, unless it is in `until_interrupted`."""

    async def main() -> _T:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:

            async def exit_on_signal() -> None:
                raise SystemExit(128 + await anext(signals))

            async with background() as nursery:
                nursery.start_soon(exit_on_signal)
                return await work()

    return trio.run(main)


async def until_interrupted(work: Callable[[], Awaitable[object]]) -> bool:
    """Run `work` until it returns or Ctrl-C or SIGTERM comes. Returns whether it finished."""
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with background() as nursery:

            async def cancel_on_signal() -> None:
                await anext(signals)
                nursery.cancel_scope.cancel()

            nursery.start_soon(cancel_on_signal)
            await work()
            return True
    return False
