"""One msgpack connection: frames to commands, and events to frames."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import trio

from apportion.allocator.daemon.entrance import Entrance
from apportion.allocator.daemon.listening import Stream, peer_name
from apportion.allocator.daemon.logs import Level, log
from apportion.allocator.daemon.session import Session, is_heavy
from apportion.proto import limits
from apportion.proto.codec import read_command
from apportion.proto.errors import Refusal, quote
from apportion.proto.frames import FrameReader, pack, unpack
from apportion.proto.messages.base import Command, Event
from apportion.proto.messages.clock import GetClock
from apportion.proto.messages.frameworks import Offers
from apportion.proto.messages.session import PROTOCOL_VERSION, Busy, Error, Heartbeat, Hello, Reply, Welcome
from apportion.proto.revisions import translator

TOO_MANY_CONNECTIONS = pack(Error(None, "limit", "the daemon has reached its limit of connections"))

_HTTP_METHODS = (b"GET /", b"HEAD /", b"POST /")
_NOT_HTTP = (
    b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n"
    b"this is Apportion's msgpack port: HTTP is served on the daemon's --port\n"
)

_CHUNK_BYTES = 64 * 2**10
_BYTES_PER_WEIGHT = 1024
_MOST_READ_INLINE = 2**18
_OFFERS_PER_FRAME = 1000
_HEARTBEATS_PER_TIMEOUT = 5
_BUSY_SECONDS = 4.0
_LAST_LOOK_SECONDS = 0.1
_FAREWELL_SECONDS = 1.0


async def serve_wire(entrance: Entrance, stream: Stream) -> None:
    await _Connection(entrance, stream).serve()


class _Connection:
    def __init__(self, entrance: Entrance, stream: Stream) -> None:
        self._entrance = entrance
        self._settings = entrance.settings
        self._stream = stream
        self._name = peer_name(stream)
        self._reader = FrameReader(limits.HELLO_BYTES)
        self._frames: Iterator[bytearray] = iter(())
        self._translate: Callable[[Event], Event] | None = None
        self._last_words: Refusal | None = None
        self._writes = 0
        self._asked = False
        """Whether a command has asked for an answer since the last write."""
        self._between_frames = False
        """Whether the writer stopped where another frame can follow."""

    async def serve(self) -> None:
        ref = None
        try:
            plain = await self._first_frame()
            if plain is None:
                return
            ref = _take_ref(plain)
            hello = _read_hello(plain)
            self._translate = translator(hello.understands)
            session = self._entrance.open(self._name, hello.principal, hello.secret)
        except Refusal as refusal:
            await self._say_last(ref, refusal)
            return
        with session:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write, session, nursery.cancel_scope)
                nursery.start_soon(self._read, session, ref)
                await self._show_life(session)
                nursery.cancel_scope.deadline = trio.current_time() + _FAREWELL_SECONDS
        if self._last_words is not None and self._between_frames:
            await self._say_last(None, self._last_words)

    async def _show_life(self, session: Session) -> None:
        """Until it is closed. Heartbeats queue behind a long command, and silence looks like death."""
        while not session.closed.is_set():
            writes, was_waiting = self._writes, self._asked or session.unanswered
            with trio.move_on_after(_BUSY_SECONDS):
                await session.closed.wait()
            if was_waiting and writes == self._writes and (self._asked or session.unanswered):
                session.deliver([Busy()])

    async def _first_frame(self) -> dict[str, Any] | None:
        started = False
        with trio.move_on_after(self._settings.handshake_timeout):
            while True:
                data = await self._stream.receive_some(_CHUNK_BYTES)
                if not started and data.startswith(_HTTP_METHODS):
                    await self._part(_NOT_HTTP)
                    return None
                started = True
                self._frames = self._reader.feed(data)
                if (body := next(self._frames, None)) is not None:
                    return unpack(body)
                if not data:
                    return None
        raise Refusal(f"no hello came within {self._settings.handshake_timeout:g} s", "limit")

    async def _read(self, session: Session, hello_ref: int | None) -> None:
        try:
            await self._welcome(session, hello_ref)
            while True:
                for body in self._frames:
                    await self._pass_on(session, body)
                data = await self._receive(session)
                self._frames = self._reader.feed(data)
                if not data:
                    next(self._frames, None)  # Complains of a truncated frame.
                    break
        except trio.BrokenResourceError:
            pass
        except Refusal as refusal:
            self._last_words = refusal
        # What came before the end still gets its answers.
        with suppress(Refusal), trio.move_on_after(_FAREWELL_SECONDS):
            await session.call(Heartbeat())
        session.close()

    async def _pass_on(self, session: Session, body: bytearray) -> None:
        if len(body) > _MOST_READ_INLINE:
            self._asked = True  # It probably has, and finding out may itself take a while.
            # A thread gives way to the other connections every few milliseconds.
            ref, command = await trio.to_thread.run_sync(_read_frame, body)
        else:
            ref, command = _read_frame(body)
        self._asked |= ref is not None
        if isinstance(command, Refusal):
            await session.send(command, ref)
            return
        if is_heavy(command):
            await session.wait_for_reader()
        await session.send(command, ref, 1 + len(body) // _BYTES_PER_WEIGHT)

    async def _welcome(self, session: Session, ref: int | None) -> None:
        self._reader.most_bytes = limits.FRAME_BYTES
        clock = await session.call(GetClock())
        if ref is not None:
            heartbeat_seconds = self._settings.agent_timeout / _HEARTBEATS_PER_TIMEOUT
            authenticated = self._settings.credentials is not None
            welcome = Welcome(PROTOCOL_VERSION, clock.manual, clock.now, heartbeat_seconds, authenticated)
            session.deliver([Reply(ref, welcome)])

    async def _receive(self, session: Session) -> bytes | bytearray:
        while True:
            # The second look is for when it was this process, not the peer, that stood still.
            for seconds in (self._settings.agent_timeout, _LAST_LOOK_SECONDS):
                with trio.move_on_after(seconds):
                    return await self._stream.receive_some(_CHUNK_BYTES)
            if session.agent_ids:
                problem = f"no heartbeat came for {self._settings.agent_timeout:g} s"
                session.close(problem, silent=True)
                raise Refusal(problem, "unavailable")

    async def _write(self, session: Session, connection: trio.CancelScope) -> None:
        try:
            while True:
                events = await session.receive()
                self._writes, self._asked = self._writes + 1, False
                for chunk in _chunks(map(self._translate, events) if self._translate else events):
                    await session.until_leading()
                    with trio.fail_after(limits.STALL_SECONDS):
                        await self._stream.send_all(chunk)
        except Refusal as refusal:
            self._between_frames = True
            if session.close_reason:
                self._last_words = refusal
        except (trio.BrokenResourceError, trio.TooSlowError):
            session.close()
        connection.cancel()

    async def _say_last(self, ref: int | None, refusal: Refusal) -> None:
        level: Level = "debug" if refusal.code == "not_leader" else "warning"
        log(level, "connection ended", peer=self._name, cause=str(refusal))
        await self._part(pack(Error(ref, refusal.code, str(refusal), refusal.leader)))

    async def _part(self, last_words: bytes) -> None:
        with trio.move_on_after(_FAREWELL_SECONDS):
            await self._stream.send_all(last_words)
            if isinstance(self._stream, trio.SocketStream):
                await self._stream.send_eof()
            # Closing on unread input resets the connection, and the peer might lose the explanation.
            async for _ in self._stream:
                pass


def _take_ref(plain: dict[str, Any]) -> int | None:
    ref = plain.pop("ref", None)
    if ref is None or type(ref) is int:
        return ref
    raise Refusal(f"ref must be an integer, not a {type(ref).__name__}")


def _read_hello(plain: dict[str, Any]) -> Hello:
    if plain.get("type") != "hello":
        raise Refusal(f"the first message must be hello, not {quote(plain.get('type'))}")
    if (version := plain.get("version")) != PROTOCOL_VERSION:
        raise Refusal(
            f"protocol version {quote(version)} is not served; this daemon speaks {PROTOCOL_VERSION}"
        )
    hello = read_command(plain)
    assert isinstance(hello, Hello)
    return hello


def _read_frame(body: bytearray) -> tuple[int | None, Command[Any] | Refusal]:
    """A bad command is answered with its refusal. One that is raised ends the connection."""
    ref, plain = None, unpack(body)
    try:
        ref = _take_ref(plain)
        return ref, read_command(plain)
    except Refusal as refusal:
        return ref, Refusal(str(refusal), refusal.code)  # Without the traceback, which holds `plain`.


def _chunks(events: Iterable[Event]) -> Iterator[bytearray]:
    chunk = bytearray()
    for event in events:
        for part in _split(event) if type(event) is Offers else (event,):
            chunk += pack(part)
            if len(chunk) >= _CHUNK_BYTES:
                yield chunk
                chunk = bytearray()
    if chunk:
        yield chunk


def _split(event: Offers) -> Iterator[Offers]:
    for start in range(0, len(event.offers), _OFFERS_PER_FRAME):
        yield Offers(event.framework_id, event.offers[start : start + _OFFERS_PER_FRAME])
