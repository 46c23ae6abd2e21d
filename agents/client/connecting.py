"""Finding the leader among a list of masters, and keeping the connection to it alive."""

import os
import ssl
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import trio

from apportion.agents.client.client import Client
from apportion.agents.client.socket_link import SocketLink
from apportion.agents.concurrency import background, check_trio
from apportion.proto import limits
from apportion.proto.addresses import split_address
from apportion.proto.codec import from_plain
from apportion.proto.errors import Refusal
from apportion.proto.frames import pack
from apportion.proto.messages.session import (
    PROTOCOL_VERSION,
    REVISION,
    Error,
    Heartbeat,
    Hello,
    Reply,
    Welcome,
)

_ELECTION_SECONDS = 15.0
_RETRY_SECONDS = 0.1
_HEAD_START_SECONDS = 0.25
_BEAT_SECONDS = 1.0
_SILENT_SECONDS = 15.0
_PING_REF = 0  # A client's own calls count from 1.


@asynccontextmanager
async def connect(
    masters: str | Sequence[str],
    *,
    principal: str = "",
    secret: str = "",
    tls: ssl.SSLContext | bool | None = None,
    wait: float = 0.0,
    heartbeat: bool = True,
) -> AsyncIterator[Client]:
    """Connect to whichever of `masters` leads: `HOST:PORT`, several with commas between, or a list.

    `tls=True` trusts the system's authorities. `wait` is how long to keep trying while no daemon answers.
    With `heartbeat`, the connection vouches for its agents, and is given up if the daemon goes silent.
    """
    check_trio("connect")
    context = ssl.create_default_context() if tls is True else tls or None
    search = _Search(_addresses(masters), Hello(PROTOCOL_VERSION, principal, secret, REVISION), context)
    link, welcome = await search.find_leader(wait)
    async with background() as nursery:
        nursery.start_soon(link.write_forever)
        if heartbeat:
            nursery.start_soon(_keep_alive, link, min(welcome.heartbeat_seconds, _BEAT_SECONDS))
        async with Client.over(link, welcome) as client:
            yield client


def _addresses(masters: str | Sequence[str]) -> list[str]:
    listed = masters.split(",") if isinstance(masters, str) else masters
    addresses = [address.strip() for address in listed if address.strip()]
    for address in addresses or [""]:
        split_address(address)
    return addresses


async def _keep_alive(link: SocketLink, interval: float) -> None:
    # Silence is counted in beats, so that a pause of this process is not blamed on the daemon.
    silent = 0.0
    with suppress(Refusal):
        while silent < _SILENT_SECONDS:
            reads = link.reads
            with trio.move_on_after(interval):
                await link.send(Heartbeat(), _PING_REF)
                await trio.sleep_forever()
            silent = silent + interval if link.reads == reads else 0.0
        await link.abandon(f"nothing has come from it for {_SILENT_SECONDS:.0f} seconds")


class _Search:
    def __init__(self, addresses: list[str], hello: Hello, tls: ssl.SSLContext | None) -> None:
        self._addresses = addresses
        self._hello = hello
        self._tls = tls
        self._failures: dict[str, Refusal] = {}
        self._found: tuple[SocketLink, Welcome] | None = None

    async def find_leader(self, wait: float) -> tuple[SocketLink, Welcome]:
        started = trio.current_time()
        while True:
            await self._ask_everyone()
            if self._found:
                return self._found
            failures = self._failures.values()
            for failure in failures:
                if failure.code not in ("not_leader", "unavailable"):
                    raise failure
            electing = any(failure.code == "not_leader" for failure in failures)
            if trio.current_time() - started >= max(_ELECTION_SECONDS * electing, wait):
                raise Refusal("; ".join(map(str, failures)), "unavailable")
            await trio.sleep(_RETRY_SECONDS)

    async def _ask_everyone(self) -> None:
        """Each master gets a head start on the next, so that one which hangs delays nobody for long."""
        self._failures = {}
        waiting, asked = deque(self._addresses), set[str]()
        asking = 0
        answered = trio.Event()

        async def ask(address: str) -> None:
            nonlocal asking
            try:
                await self._greet(address)
                nursery.cancel_scope.cancel()
            except Refusal as refusal:
                self._failures[address] = refusal
                if refusal.leader:
                    waiting.appendleft(refusal.leader)
            asking -= 1
            answered.set()

        async with trio.open_nursery() as nursery:
            while waiting or asking:
                if waiting:
                    if (address := waiting.popleft()) in asked:
                        continue
                    asked.add(address)
                    asking += 1
                    nursery.start_soon(ask, address)
                answered = trio.Event()
                with trio.move_on_after(_HEAD_START_SECONDS):
                    await answered.wait()
                # While an old leader hangs, the standbys may elect a new one: ask them again.
                if not waiting and asking and not answered.is_set():
                    standbys = [name for name, no in self._failures.items() if no.code == "not_leader"]
                    asked.difference_update(standbys)
                    waiting.extend(standbys)

    async def _greet(self, address: str) -> None:
        with trio.move_on_after(limits.HANDSHAKE_SECONDS):
            stream = await self._open(address)
            try:
                link = SocketLink(stream, address)
                welcome = await self._say_hello(stream, link)
                self._found = self._found or (link, welcome)
                return
            finally:
                if not (self._found and self._found[0] is link):
                    await trio.aclose_forcefully(stream)
        raise Refusal(f"{address} did not answer within {limits.HANDSHAKE_SECONDS:.0f} s", "unavailable")

    async def _open(self, address: str) -> trio.abc.Stream:
        host, port = split_address(address)
        try:
            stream = await trio.open_tcp_stream(host, port)
        except (OSError, UnicodeError) as error:
            raise Refusal(f"no daemon answers at {address} ({_cause(error)})", "unavailable") from None
        if self._tls is None:
            return stream
        return trio.SSLStream(stream, self._tls, server_hostname=host, https_compatible=True)

    async def _say_hello(self, stream: trio.abc.Stream, link: SocketLink) -> Welcome:
        try:
            await stream.send_all(pack(self._hello, _PING_REF))
            answer = (await link.receive())[0]
        except (trio.BrokenResourceError, Refusal) as error:
            if isinstance(error.__cause__, ssl.SSLCertVerificationError):
                why = error.__cause__.verify_message
                raise Refusal(f"the certificate of {link.address} is not trusted: {why}") from None
            hint = f"is it the wire port, and does it {'use' if self._tls else 'need'} TLS?"
            raise Refusal(f"{link.address} broke off the greeting: {hint}", "unavailable") from None
        if isinstance(answer, Error):
            raise Refusal(f"{link.address}: {answer.message}", answer.code, leader=answer.leader)
        return from_plain(answer.result if isinstance(answer, Reply) else None, Welcome)


def _cause(error: BaseException) -> str:
    """Trio wraps the system's error for each address that it tried."""
    while error.__cause__ or isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error
    number = getattr(error, "errno", None) or 0
    return (os.strerror(number) if number > 0 else getattr(error, "strerror", None) or str(error)).lower()
