"""Keeping the garbage collector out of the actor's steps."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# The books are many small, long-lived objects with few cycles among them.
_THRESHOLDS = (20_000, 1, 15)


def _space_out(phase: str, info: dict[str, int]) -> None:
    """A full collection stops everything, so let the heap about double before the next."""
    if phase == "stop" and info["generation"] == 2:
        young, middle, least = _THRESHOLDS
        gc.set_threshold(young, middle, max(least, sys.getallocatedblocks() // (2 * young * (middle + 1))))


@contextmanager
def collecting_rarely() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.append(_space_out)
    try:
        yield
    finally:
        gc.callbacks.remove(_space_out)
        gc.set_threshold(*before)


@contextmanager
def not_collecting() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
