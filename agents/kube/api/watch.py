"""Following all objects of a kind: list them in pages, then watch, and start again where that fails."""

import random
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import msgspec
import trio

from apportion.agents.kube.api.client import Api, ApiError, back_off
from apportion.agents.kube.api.kinds import Kind, Object, key_of
from apportion.proto.errors import Refusal

PAGE = 500
_WATCH_SECONDS = (30, 60)  # Below the timeout of a read, so that silence means a dead connection.
_DISCOVERY_SECONDS = 5.0

OnChange = Callable[[str, Object | None], None]
"""Takes a key and the object, or None once that is gone."""


class Watch:
    def __init__(self, api: Api, kind: Kind, on_change: OnChange, within: str = "", **selectors: str) -> None:
        """`within` is a namespace."""
        self.kind = kind
        self.synced = trio.Event()
        """Set once everything has been listed and the first watch is open."""
        self.current = False
        """Whether a watch is open now. Never, for a custom resource that the cluster lacks."""
        self.on_served: Callable[[bool], None] = lambda served: None
        """Hears when the cluster gains or loses a custom resource."""
        self._served = not kind.custom
        self._api, self._on_change, self._selectors = api, on_change, selectors
        self._path = kind.path(f"{within}/")
        self._versions: dict[str, str] = {}
        self._resume_at = ""

    async def run(self, complain: Callable[[Refusal], None]) -> None:
        """Before it is synced, an error that waiting will not cure is raised. All others go to `complain`."""
        delays = back_off()
        while True:
            began = trio.current_time()
            try:
                await self._follow()
            except Refusal as error:
                self.current, status = False, error.status if isinstance(error, ApiError) else 0
                if status == 410 or "Too large resource version" in str(error):
                    self._resume_at = ""
                elif status == 404 and self.kind.custom:
                    self._resume_at, self._served = "", False
                    self.on_served(False)
                    self._forget_all_but(set())
                elif error.code != "unavailable" and not self.synced.is_set():
                    raise
                else:
                    complain(error)
            if trio.current_time() - began > _WATCH_SECONDS[0] / 2:
                delays = back_off()
            else:
                self.current = False
                await trio.sleep(next(delays))

    async def _follow(self) -> None:
        if not self._served:
            while not await self._is_served():
                self.synced.set()
                await trio.sleep(_DISCOVERY_SECONDS)
            self._served = True
            self.on_served(True)
        if not self._resume_at:
            await self._list()
        await self._watch()

    async def _is_served(self) -> bool:
        """Anyone may ask this, whereas a list would need a right even if there were no such kind."""
        try:
            offered = await self._api.request("GET", self.kind.root)
        except ApiError as error:
            if error.status != 404:
                raise
            return False
        return any(each["name"] == self.kind.resource for each in offered.get("resources") or ())

    async def _list(self) -> None:
        seen: set[str] = set()
        async with aclosing(pages(self._api, self._path, **self._selectors)) as listed:
            async for page in listed:
                for plain in page["items"] or ():
                    seen.add(self._put(plain))
        self._forget_all_but(seen)
        self._resume_at = page["metadata"]["resourceVersion"]

    async def _watch(self) -> None:
        query = {"resourceVersion": self._resume_at, "timeoutSeconds": random.randint(*_WATCH_SECONDS)}
        query |= {"watch": "true", "allowWatchBookmarks": "true", **self._selectors}
        async with self._api.stream(self._path, **query) as pieces:
            self.current = True
            self.synced.set()
            unfinished = b""
            async for data in pieces:
                *lines, unfinished = (unfinished + data).split(b"\n")
                for line in filter(None, lines):
                    self._hear(line)

    def _hear(self, line: bytes) -> None:
        try:
            event = msgspec.json.decode(line)
        except ValueError:
            raise ApiError(f"a watch of {self.kind.resource} sent something that is not JSON") from None
        plain = event["object"]
        if event["type"] == "ERROR":
            raise ApiError(plain.get("message", ""), plain.get("code", 500))
        if event["type"] == "DELETED":
            self._forget(key_of(plain))
        elif event["type"] != "BOOKMARK":
            self._put(plain)
        self._resume_at = plain["metadata"]["resourceVersion"]

    def _put(self, plain: Object) -> str:
        key, version = key_of(plain), plain["metadata"]["resourceVersion"]
        if self._versions.get(key) != version:
            self._versions[key] = version
            self._on_change(key, plain)
        return key

    def _forget_all_but(self, seen: set[str]) -> None:
        for key in self._versions.keys() - seen:
            self._forget(key)

    def _forget(self, key: str) -> None:
        if self._versions.pop(key, None):
            self._on_change(key, None)


async def pages(api: Api, path: str, **selectors: str) -> AsyncGenerator[Object, None]:
    page = await api.request("GET", path, None, limit=PAGE, **selectors)
    yield page
    while token := page["metadata"].get("continue"):
        page = await api.request("GET", path, None, limit=PAGE, **selectors, **{"continue": token})
        yield page
