"""A Mesos framework that does as little as it can, so that a benchmark measures the daemon."""

from collections.abc import Callable
from typing import Any

import h11
import msgspec
import trio
from msgspec import Struct

from apportion.proto.addresses import split_address
from apportion.proto.mesos import protobuf
from apportion.proto.mesos.encodings import JSON, Encoding
from apportion.proto.mesos.values import Json, tagged, write_id


# The few fields of an event that are read, under the names that protobuf's classes give them too.
class _Id(Struct, frozen=True):
    value: str = ""


class _Offer(Struct, frozen=True):
    id: _Id
    agent_id: _Id


class _Status(Struct, frozen=True):
    task_id: _Id = _Id()
    agent_id: _Id = _Id()
    uuid: bytes = b""


class _Body(Struct, frozen=True):
    framework_id: _Id = _Id()
    offers: tuple[_Offer, ...] = ()
    status: _Status = _Status()


class _Event(Struct):
    subscribed: _Body = _Body()
    offers: _Body = _Body()
    update: _Body = _Body()


class HttpFramework:
    """It makes one call at a time on one kept-alive connection, as real clients do."""

    def __init__(self, encoding: Encoding, events: trio.SocketStream, calls: trio.SocketStream) -> None:
        self._encoding = encoding
        self._events = events
        self._calls = calls
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(_Event).decode
        if encoding is not JSON:
            self._decode = protobuf.message_class("SchedulerEvent").FromString
        self._parser = h11.Connection(h11.CLIENT)
        self._parser.send(h11.Request(method="POST", target="/", headers=[("Host", "localhost")]))
        self._unread = bytearray()
        self._head = "POST /api/v1/scheduler HTTP/1.1\r\nHost: localhost\r\n"
        self._head += f"Content-Type: {encoding.media_type}\r\nAccept: {encoding.media_type}\r\n"
        self._id = ""

    @classmethod
    async def subscribe(cls, address: str, encoding: Encoding) -> "HttpFramework":
        events, calls = [await trio.open_tcp_stream(*split_address(address)) for _ in range(2)]
        framework = cls(encoding, events, calls)
        await framework._post(events, tagged("SUBSCRIBE", framework_info={"user": "bench", "name": "bench"}))
        framework._id = (await framework.next_event()).subscribed.framework_id.value
        return framework

    async def aclose(self) -> None:
        await self._events.aclose()
        await self._calls.aclose()

    async def call(self, kind: str, **body: object) -> None:
        await self._post(self._calls, tagged(kind, **body) | {"framework_id": write_id(self._id)})
        answer = b""
        while b"\r\n\r\n" not in answer and (data := await self._calls.receive_some()):
            answer += data
        if not answer.startswith(b"HTTP/1.1 202"):
            raise RuntimeError(f"{kind} was answered with {answer[:500]!r}")

    async def next_event(self) -> Any:
        while True:
            start = self._unread.find(b"\n") + 1
            if start and len(self._unread) >= (end := start + int(self._unread[:start])):
                event = self._decode(bytes(self._unread[start:end]))
                del self._unread[:end]
                return event
            await self._read()

    async def _read(self) -> None:
        match self._parser.next_event():
            case h11.Response(status_code=200, headers=headers):
                self._head += f"Mesos-Stream-Id: {dict(headers)[b'mesos-stream-id'].decode()}\r\n"
            case h11.Data(data=data):
                self._unread += data
            case h11.NEED_DATA:
                self._parser.receive_data(await self._events.receive_some(2**18))
            case other:
                raise RuntimeError(f"the stream of events brought {other}")

    async def _post(self, stream: trio.SocketStream, call: Json) -> None:
        body = self._encoding.encode(call, "SchedulerCall")
        await stream.send_all(f"{self._head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
