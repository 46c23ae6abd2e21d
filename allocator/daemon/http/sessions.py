"""From a request to a session with the actor, and from a refusal to a response."""

from base64 import b64decode

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from apportion.allocator.daemon.entrance import Entrance
from apportion.allocator.daemon.http.connection import connection_of
from apportion.allocator.daemon.session import Session
from apportion.proto.addresses import join_address
from apportion.proto.errors import Code, Refusal
from apportion.proto.mesos.errors import NotServed

CHALLENGE = 'Basic realm="apportion", charset="UTF-8"'
_STATUS: dict[Code, int] = {
    "invalid": 400,
    "limit": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "disconnected": 403,
    "unknown": 404,
    "conflict": 409,
    "not_leader": 503,
    "unavailable": 503,
}


def open_session(request: Request) -> Session:
    """The caller closes it. Raises a `Refusal` for a stranger, and on a standby."""
    entrance: Entrance = request.app.state.entrance
    peer = join_address(*request.client) if request.client else "unknown"
    session = entrance.open(f"http {peer}", *_basic_credentials(request), protocol="http")
    connection_of(request.scope).admitted = True
    return session


def _basic_credentials(request: Request) -> tuple[str, str]:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    try:
        principal, _, secret = b64decode(token).decode().partition(":")
    except ValueError:
        return "", ""
    return (principal, secret) if scheme.lower() == "basic" else ("", "")


async def answer_refusal(request: Request, refusal: Exception) -> Response:
    assert isinstance(refusal, Refusal)
    status = 501 if isinstance(refusal, NotServed) else _STATUS[refusal.code]
    headers = {}
    if refusal.code == "unauthenticated":
        headers["WWW-Authenticate"] = CHALLENGE
    elif refusal.code == "not_leader" and refusal.leader:
        status, headers["Location"] = 307, _same_request_to(refusal.leader, request)
    return PlainTextResponse(f"{refusal}\n", status, headers)


def _same_request_to(address: str, request: Request) -> str:
    path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
    return f"{request.scope['scheme']}://{address}/{path.lstrip('/')}{'?' * bool(query)}{query}"
