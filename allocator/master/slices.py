"""Long work, done a little at a time so that other clients are served in between.

Such work is a generator that yields wherever the state is whole, and returns its result. Anything may change
across a `yield`, except an agent or a framework that the work has `Locked`. A command refuses only before its
first change, so it still applies whole or not at all.
"""

from collections.abc import Generator, Iterator, Sequence
from types import GeneratorType
from typing import Protocol, TypeVar

_T = TypeVar("_T")
Slices = Generator[None, None, _T]

CHUNK = 2000
"""How many offers, or things as light, to deal with between yields."""


class Lockable(Protocol):
    locked: bool


class Locked:
    """Marks records as being worked on. Whoever would change one waits with `while record.locked: yield`."""

    __slots__ = ("_records",)

    def __init__(self, *records: Lockable) -> None:
        self._records = records

    def __enter__(self) -> None:
        for record in self._records:
            record.locked = True

    def __exit__(self, *exception: object) -> None:
        for record in self._records:
            record.locked = False


def as_slices(outcome: object) -> Slices[object]:
    """From a handler, which may give its result at once."""
    return (yield from outcome) if isinstance(outcome, GeneratorType) else outcome


def finish(work: Slices[_T]) -> _T:
    """Do all of it now."""
    try:
        while True:
            next(work)
    except StopIteration as stop:
        result: _T = stop.value
        return result


def chunks(items: Sequence[_T], size: int = CHUNK) -> Iterator[Sequence[_T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
