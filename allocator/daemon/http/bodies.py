"""Request bodies, and the encodings on either side."""

import re
from collections.abc import Callable
from typing import TypeVar

import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request

from apportion.proto import limits
from apportion.proto.errors import quote
from apportion.proto.mesos import encodings, json_text
from apportion.proto.mesos.encodings import Encoding

JSON = encodings.JSON.media_type
_Read = TypeVar("_Read")
_MESOS_ENCODINGS = (encodings.JSON, encodings.PROTOBUF)
_EITHER = " or ".join(encoding.media_type for encoding in _MESOS_ENCODINGS)
_LARGEST_READ_IN_TURN = 64 * 2**10
_REFUSED = re.compile(r";\s*q=0(\.0*)?\s*$")


async def read_call(request: Request, type: str, translate: Callable[[object], _Read]) -> _Read:
    """A Mesos call in either encoding. `type` is its name in the schema."""
    encoding = _content_type(request)
    body = await read_body(request, encoding.body_limit)
    return await _without_holding_up(body, lambda: translate(encoding.decode(body, type)))


async def read_json(request: Request, translate: Callable[[object], _Read]) -> _Read:
    """Whatever its Content-Type, since `curl -d` claims to send a form. An empty body is an empty object."""
    body = await read_body(request) or b"{}"
    return await _without_holding_up(body, lambda: translate(json_text.decode(body)))


async def read_body(request: Request, limit: int = limits.BODY_BYTES) -> bytes:
    if (compression := request.headers.get("content-encoding", "identity")).lower() != "identity":
        raise HTTPException(415, f"Content-Encoding {quote(compression)} is not served")
    _check_size(int(request.headers.get("content-length", 0)), limit)
    body, more = bytearray(), True
    try:
        while more:
            part = await request.receive()
            body += part["body"]
            more = part.get("more_body", False)
            _check_size(len(body), limit)
    except trio.TooSlowError:
        raise HTTPException(408, "the request's body came too slowly", {"Connection": "close"}) from None
    return bytes(body)


def accepted_encoding(request: Request) -> Encoding:
    """As in Mesos, JSON wherever it is allowed."""
    accept = ",".join(request.headers.getlist("accept")) or JSON
    allowed = {_media_type(each) for each in accept.split(",") if not _REFUSED.search(each)}
    for encoding in _MESOS_ENCODINGS:
        if allowed & {encoding.media_type, "application/*", "*/*"}:
            return encoding
    raise HTTPException(406, f"Accept {quote(accept)} is not served: allow {_EITHER}")


def _content_type(request: Request) -> Encoding:
    content_type = request.headers.get("content-type")
    if content_type is None:
        raise HTTPException(400, f"the request needs the header Content-Type: {_EITHER}")
    for encoding in _MESOS_ENCODINGS:
        if _media_type(content_type) == encoding.media_type:
            return encoding
    raise HTTPException(415, f"Content-Type {quote(content_type)} is not served: send {_EITHER}")


async def _without_holding_up(body: bytes, read: Callable[[], _Read]) -> _Read:
    if len(body) <= _LARGEST_READ_IN_TURN:
        return read()
    return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


def _media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"the request's body is larger than the limit of {limit} bytes")
