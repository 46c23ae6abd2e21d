"""Every route in one application."""

import socket
from collections.abc import Awaitable, Callable, Iterator

import h11
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from apportion.allocator.daemon.entrance import Entrance
from apportion.allocator.daemon.http import dashboard, endpoints, faults, metrics, operator, pods, quota
from apportion.allocator.daemon.http.clock import clock_route
from apportion.allocator.daemon.http.connection import Connection
from apportion.allocator.daemon.http.guard import SiteGuard
from apportion.allocator.daemon.http.scheduler import SchedulerApi
from apportion.allocator.daemon.http.sessions import answer_refusal
from apportion.allocator.daemon.listening import Stream
from apportion.allocator.daemon.settings import Settings
from apportion.proto.errors import Refusal, quote


def http_handler(entrance: Entrance) -> Callable[[Stream], Awaitable[None]]:
    """What serves one accepted connection to its end. It raises nothing, and leaves the socket open."""
    schedulers = SchedulerApi()
    mesos_routes = [*schedulers.routes, *operator.routes, *endpoints.routes, *quota.routes]
    app = Starlette(
        routes=[
            *mesos_routes,
            clock_route(schedulers),
            *faults.routes,
            *metrics.routes,
            *pods.routes,
            *dashboard.routes,
            *_by_prefix(mesos_routes),
        ],
        middleware=[Middleware(SiteGuard, _own_names(entrance.settings)), Middleware(_PlainPaths)],
        exception_handlers={
            Refusal: answer_refusal,
            HTTPException: _answer_http_error,
            h11.RemoteProtocolError: _answer_broken_body,
        },
    )
    app.router.redirect_slashes = False
    app.state.entrance = entrance
    return lambda stream: Connection(app, stream, entrance.settings.handshake_timeout).serve()


def _by_prefix(routes: list[Route]) -> Iterator[Route]:
    """Mesos matches by longest prefix, which is how pymesos' `/api/v1/operator` reaches `/api/v1`."""
    for route in sorted(routes, key=lambda route: -len(route.path)):
        yield Route(route.path + "/{rest:path}", route.endpoint, methods=route.methods)


def _own_names(settings: Settings) -> set[str] | None:
    if settings.credentials or settings.tls_cert:
        return None  # A page under another name has neither the secret nor the certificate.
    return {name.lower() for name in (socket.gethostname(), settings.host, settings.advertise) if name}


class _PlainPaths:
    """A leading `/master` and a trailing slash mean nothing."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].rstrip("/")
        scope["path"] = (path.removeprefix("/master") if path.startswith("/master/") else path) or "/"
        await self._app(scope, receive, send)


async def _answer_http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    path, message = quote(request.scope["path"]), error.detail
    if message == "Not Found":
        message = f"{path} is not served"
    elif error.status_code == 405 and error.headers:
        message = f"{path} takes {error.headers['Allow']}, not {quote(request.method)}"
    return PlainTextResponse(f"{message}\n", error.status_code, error.headers)


async def _answer_broken_body(request: Request, error: Exception) -> Response:
    cause = f"the request's body is not valid HTTP/1.1: {str(error)[:200]}\n"
    return PlainTextResponse(cause, 400, {"Connection": "close"})
