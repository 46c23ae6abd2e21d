"""Keeps pages from other sites from using a visitor's browser against the cluster."""

import ipaddress
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from apportion.proto.errors import quote

# A browser sends Origin with every POST and Accept-Language with everything, and a page can remove neither.
_SIGNS_OF_A_BROWSER = ("origin", "referer", "accept-language", "sec-fetch-site")


class SiteGuard:
    def __init__(self, app: ASGIApp, own_names: Collection[str] | None) -> None:
        """With `own_names` as None, browsers may use any name."""
        self._app = app
        self._own_names = own_names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("X-Content-Type-Options", "nosniff")
                headers.setdefault("X-Frame-Options", "DENY")
            await send(message)

        objection = self._objection(scope["method"], Headers(scope=scope))
        app = PlainTextResponse(f"{objection}\n", 403) if objection else self._app
        await app(scope, receive, send_guarded)

    def _objection(self, method: str, headers: Headers) -> str | None:
        host = headers.get("host", "").lower()
        if method not in ("GET", "HEAD") and _from_another_site(headers, host):
            return "a page from another site may not use this API"
        # DNS rebinding points another site's name at this address, which makes its pages same-origin.
        if _from_a_browser(headers) and not self._is_ours(host):
            return (
                f"a browser may not reach a daemon without credentials as {quote(host)}: "
                "use its IP address or its machine's name, or give it credentials"
            )
        return None

    def _is_ours(self, host: str) -> bool:
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].rstrip(".")
        if self._own_names is None or name in self._own_names or name.rpartition(".")[2] == "localhost":
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


def _from_another_site(headers: Headers, host: str) -> bool:
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.lower().partition("://")[2] != host


def _from_a_browser(headers: Headers) -> bool:
    if headers.get("user-agent", "").startswith("Mozilla/"):
        return True
    return any(name in headers for name in _SIGNS_OF_A_BROWSER)
