"""The page at `/`. Its files are in `static/`, and `feeds.py` gives it its data."""

from functools import cache
from importlib.resources import files

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from apportion.allocator.daemon.http.dashboard import feeds
from apportion.allocator.daemon.http.sessions import CHALLENGE, open_session
from apportion.proto.errors import Refusal
from apportion.proto.messages.queries import GetSummary

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser refuses to read any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {"Content-Security-Policy": "; ".join(_POLICY), "Cache-Control": "no-cache"}


async def _page(request: Request) -> Response:
    """Makes the browser go to the leader, and ask for a password until it has an operator's."""
    page = _file("index.html")
    with open_session(request) as session:
        try:
            await session.call(GetSummary())
        except Refusal as refusal:
            if refusal.code != "forbidden":
                raise
            # After a 403 the browser would go on sending these credentials. The page says what is wrong.
            page.status_code, page.headers["WWW-Authenticate"] = 401, CHALLENGE
    return page


async def _asset(request: Request) -> Response:
    return _file(request.path_params["name"])


def _file(name: str) -> Response:
    media_type = _MEDIA_TYPES.get(name.rpartition(".")[2])
    if media_type is None or name not in _static():
        raise HTTPException(404)
    return Response(_static()[name], headers=_HEADERS, media_type=media_type)


@cache
def _static() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in (files(__name__) / "static").iterdir()}


routes: list[BaseRoute] = [Route("/", _page), Route("/dashboard/static/{name}", _asset), *feeds.routes]
