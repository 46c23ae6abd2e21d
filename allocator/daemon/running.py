"""Starting and stopping: the store, the ports, the election and the actor, in that order."""

import ssl
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

import trio

from apportion.allocator.daemon.actor import Actor
from apportion.allocator.daemon.clocks import Clock, RealClock
from apportion.allocator.daemon.collector import collecting_rarely
from apportion.allocator.daemon.credentials import Credentials
from apportion.allocator.daemon.entrance import Entrance
from apportion.allocator.daemon.listening import Acceptor, Port, bind
from apportion.allocator.daemon.logs import log
from apportion.allocator.daemon.manual_clock import ManualClock
from apportion.allocator.daemon.placing import Placing
from apportion.allocator.daemon.recording import open_recording
from apportion.allocator.daemon.settings import Settings
from apportion.allocator.daemon.storage import Addresses, Store, open_store
from apportion.allocator.daemon.tls import server_context
from apportion.allocator.daemon.wire import TOO_MANY_CONNECTIONS, serve_wire
from apportion.allocator.master.access import Peer
from apportion.allocator.master.master import Master
from apportion.allocator.master.stored import FORMAT_VERSION, RoleConfig
from apportion.proto.errors import Refusal, lone_error
from apportion.proto.messages.operators import SetAllowList

_FIRST_EPOCH = 1_735_689_600_000
"""The start of 2025, in milliseconds, which keeps ids short."""
_HTTP_TOO_MANY = (
    b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n"
    b"the daemon has reached its limit of connections\n"
)


@dataclass(frozen=True)
class Daemon:
    wire: str | None
    """HOST:PORT, or None if that port is not served."""
    http: str | None
    entrance: Entrance
    leading: trio.Event
    """Set once this daemon leads."""


@asynccontextmanager
async def run_daemon(settings: Settings) -> AsyncIterator[Daemon]:
    """Runs until the block ends. With etcd, the block may begin while the daemon stands by.

    If the store fails or leadership is lost, the block is cancelled and a `Refusal` is raised.
    """
    credentials = Credentials.load(settings.credentials) if settings.credentials else None
    certificate = settings.tls_cert
    tls = server_context(certificate, settings.tls_key or certificate) if certificate else None
    placing = Placing(settings)
    with collecting_rarely(), lone_error():
        async with AsyncExitStack() as stack:
            stack.push_async_callback(placing.aclose)
            wire = await stack.enter_async_context(bind(settings, settings.wire_port))
            http = await stack.enter_async_context(bind(settings, settings.port))
            me = Addresses(wire.advertised if wire else None, http.advertised if http else None)
            store = await stack.enter_async_context(
                open_store(
                    settings.state,
                    me,
                    format_version=FORMAT_VERSION,
                    lease_seconds=settings.lease_seconds,
                    login=settings.etcd_login(),
                )
            )
            entrance = Entrance(settings, store, credentials)
            leading = trio.Event()
            daemon = Daemon(wire.address if wire else None, http.address if http else None, entrance, leading)
            nursery = await stack.enter_async_context(trio.open_nursery())

            nursery.start_soon(_lead, entrance, store, placing, leading)
            if not store.shared:
                await leading.wait()
            _accept(nursery, entrance, wire, http, tls)
            log("info", "listening", wire=daemon.wire, http=daemon.http, tls=tls is not None)
            nursery.start_soon(_announce, leading, settings)
            yield daemon
            nursery.cancel_scope.cancel()


def _accept(
    nursery: trio.Nursery,
    entrance: Entrance,
    wire: Port | None,
    http: Port | None,
    tls: ssl.SSLContext | None,
) -> None:
    acceptor = partial(Acceptor, settings=entrance.settings, tls=tls, stats=entrance.stats)
    if wire is not None:
        nursery.start_soon(acceptor(partial(serve_wire, entrance), TOO_MANY_CONNECTIONS).serve, wire)
    if http is not None:
        from apportion.allocator.daemon.http import http_handler  # A fifth of a second that most tests save.

        nursery.start_soon(acceptor(http_handler(entrance), _HTTP_TOO_MANY).serve, http)


async def _announce(leading: trio.Event, settings: Settings) -> None:
    await leading.wait()
    log("info", "leading", clock="manual" if settings.manual_clock else "real")


async def _lead(entrance: Entrance, store: Store, placing: Placing, leading: trio.Event) -> None:
    settings = entrance.settings
    stored = await store.lead()
    interval = settings.allocation_interval
    clock: Clock = (
        ManualClock(interval, settings.settle_timeout) if settings.manual_clock else RealClock(interval)
    )
    with open_recording(settings.record) as recording:
        master = Master(
            settings.rules(),
            settings.timeouts(),
            placing.options,
            now=clock.now(),
            stored=stored if store.durable else None,
            config=RoleConfig(settings.weights, list(settings.quotas)),
            # A count of starts would repeat ids after a restore, or with no store. Paused runs must repeat.
            least_epoch=time.time_ns() // 10**6 - _FIRST_EPOCH if stored or not clock.manual else 0,
            record=recording.add if recording else None,
            pace=clock.pace,
        )
        del stored
        if settings.allow_list is not None:
            master.apply(Peer("configuration"), SetAllowList(list(settings.allow_list)))
        entrance.actor = actor = Actor(master, clock, store, placing.work, entrance.stats)
        leading.set()
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(actor.run, recording.flush if recording else lambda: None)
                raise Refusal(f"this daemon is no longer the leader: {await store.deposed()}", "unavailable")
        finally:
            for session in list(actor.sessions):
                session.close("the daemon is stopping")
