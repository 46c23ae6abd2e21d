"""The paused cluster for plain functions: Trio runs in a thread of its own, and each call waits for it."""

import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import cache, partial, wraps
from typing import Any, Self

import trio

from apportion.agents.client.client import Client, React
from apportion.allocator.testing.cluster import paused_cluster
from apportion.proto.errors import Refusal


@contextmanager
def sync_cluster(**settings: Any) -> Iterator[Any]:
    """`paused_cluster` without `await`: the same keywords, members and handles. Any thread may use it."""
    with _TrioThread() as thread, thread.entered(paused_cluster(**settings)) as cluster:
        yield cluster


class _Blocking:
    """Stands for an object with async methods. Its members are read and run in Trio's thread."""

    def __init__(self, target: Any, thread: "_TrioThread") -> None:
        vars(self).update(_target=target, _thread=thread)

    def __getattr__(self, name: str) -> Any:
        return self._thread.call(getattr, self._target, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._thread.call(setattr, self._target, name, value)

    def __iter__(self) -> Iterator[Any]:
        return iter(partial(self._thread.call, anext, self._target, None), None)

    def __eq__(self, other: object) -> bool:
        return self._target is _unwrapped(other)

    def __hash__(self) -> int:
        return id(self._target)

    def __dir__(self) -> list[str]:
        return dir(self._target)

    def __repr__(self) -> str:
        return f"<blocking {self._target!r}>"


class _TrioThread:
    def __enter__(self) -> Self:
        started: Future[None] = Future()
        self._local = threading.local()
        self._thread = threading.Thread(target=trio.run, args=(self._serve, started), daemon=True)
        self._thread.start()
        started.result()
        return self

    def __exit__(self, *exception: object) -> None:
        self._token.run_sync_soon(self._nursery.cancel_scope.cancel)
        self._thread.join()

    def call(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        bound = partial(
            function, *map(_unwrapped, args), **{key: _unwrapped(each) for key, each in keywords.items()}
        )
        if threading.current_thread() is self._thread:  # A callback, which can `await` for itself.
            return bound()
        if not self._thread.is_alive() and function is getattr:  # What a handle heard outlives the block.
            return self._wrapped(bound())

        async def run() -> Any:
            result = bound()
            return await result if inspect.isawaitable(result) else result

        if getattr(self._local, "reacting", False):
            return self._wrapped(trio.from_thread.run(run))
        return self._wrapped(self._start(run).result())

    @contextmanager
    def entered(self, manager: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
        """One Trio task stays within the manager for the length of the block, as its nurseries require."""
        inside: Future[Any] = Future()
        leave = trio.Event()

        async def stay() -> None:
            async with manager as value:
                inside.set_result(value)
                await leave.wait()

        left = self._start(stay)
        if inside not in wait([inside, left], return_when=FIRST_COMPLETED).done:
            left.result()
        try:
            yield self._wrapped(inside.result())
        finally:
            self.call(leave.set)
            left.result()

    def _start(self, function: Callable[[], Awaitable[Any]]) -> Future[Any]:
        outcome: Future[Any] = Future()
        ended = Refusal("the cluster's block has ended", "unavailable")

        async def run() -> None:
            try:
                outcome.set_result(await function())
            except BaseException as error:  # Even a failed assertion of pytest's belongs to the caller.
                outcome.set_exception(ended if self._nursery.cancel_scope.cancel_called else error)

        def spawn() -> None:
            if self._nursery.cancel_scope.cancel_called:
                outcome.set_exception(ended)
            else:
                self._nursery.start_soon(run)

        try:
            self._token.run_sync_soon(spawn)
        except trio.RunFinishedError:
            raise ended from None
        return outcome

    def _wrapped(self, value: Any) -> Any:
        if inspect.ismethod(value) and value.__func__ is Client.follow_clock:
            return lambda react=None: self.call(value, react and self._awaitable(react))
        if inspect.ismethod(value):
            return wraps(value)(partial(self.call, value))
        if isinstance(value, AbstractAsyncContextManager):
            return self.entered(value)
        kind: type = type(value)
        return _Blocking(value, self) if _has_async_methods(kind) else value

    def _awaitable(self, react: Callable[[float], Any]) -> React:
        """A plain `react` runs in a thread, whose calls go to the task that takes the clock's step."""

        def in_thread(now: float) -> Any:
            self._local.reacting = True
            try:
                return react(now)
            finally:
                self._local.reacting = False

        if inspect.iscoroutinefunction(react):
            return react
        return lambda now: trio.to_thread.run_sync(in_thread, now)

    async def _serve(self, started: Future[None]) -> None:
        async with trio.open_nursery() as self._nursery:
            self._token = trio.lowlevel.current_trio_token()
            started.set_result(None)
            await trio.sleep_forever()


@cache
def _has_async_methods(kind: type) -> bool:
    return any(inspect.iscoroutinefunction(member) for base in kind.__mro__ for member in vars(base).values())


def _unwrapped(value: Any) -> Any:
    return value._target if isinstance(value, _Blocking) else value
