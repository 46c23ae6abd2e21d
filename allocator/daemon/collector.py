"""Keeping the garbage collector out of the actor's steps."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# The books are many small, long-lived objects with few cycles among them.
_THRESHOLDS = (20_000, 5, 5)


@contextmanager
def collecting_rarely() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(*_THRESHOLDS)
    try:
        yield
    finally:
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
