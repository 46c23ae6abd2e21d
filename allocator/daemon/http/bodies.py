"""Request bodies, and the content types on either side. Only JSON is spoken."""

from typing import Any

import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request

from apportion.allocator.daemon.http.connection import connection_of
from apportion.proto import limits
from apportion.proto.errors import quote
from apportion.proto.mesos.text import decode

JSON = "application/json"
_SLOWEST_BYTES_PER_SECOND = 64 * 2**10


async def read_json(request: Request) -> Any:
    content_type = request.headers.get("content-type")
    if content_type is None:
        raise HTTPException(400, f"the request needs the header Content-Type: {JSON}")
    if _media_type(content_type) != JSON:
        raise HTTPException(415, f"Content-Type {quote(content_type)} is not served: send {JSON}")
    if (encoding := request.headers.get("content-encoding", "identity")).lower() != "identity":
        raise HTTPException(415, f"Content-Encoding {quote(encoding)} is not served")
    return decode(await read_body(request))


async def read_body(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    with trio.move_on_after(connection_of(request.scope).patience) as patience:
        async for piece in request.stream():
            body += piece
            _check_size(len(body))
            patience.deadline += len(piece) / _SLOWEST_BYTES_PER_SECOND
        return bytes(body)
    raise HTTPException(408, "the request's body came too slowly", {"Connection": "close"})


def check_accepts_json(request: Request) -> None:
    accept = request.headers.get("accept") or JSON
    if {JSON, "application/*", "*/*"}.isdisjoint(map(_media_type, accept.split(","))):
        raise HTTPException(406, f"Accept {quote(accept)} is not served: allow {JSON}")


def _media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()


def _check_size(size: int) -> None:
    if size > limits.BODY_BYTES:
        raise HTTPException(413, f"the request's body is larger than the limit of {limits.BODY_BYTES} bytes")
