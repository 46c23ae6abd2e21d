"""Keeping the garbage collector out of the actor's steps, its pauses short, and freed memory returned."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic, thread_time

_THRESHOLDS = (20_000, 1, 1)
_LONG_PAUSE_SECONDS = 0.015
_SECONDS_BETWEEN_THAWS = 600
_SECONDS_BETWEEN_TRIMS = 10


class _Freezer:
    """The books are many long-lived objects that need no collector, as they are in no cycle when they go.

    So what survives a long collection is left out of later ones. In case some of it does become garbage,
    all is looked at again once the heap has doubled, but seldom, since that stops everything.
    """

    def __init__(self) -> None:
        self._started = 0.0
        self._thawed_at, self._blocks = monotonic(), sys.getallocatedblocks()

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            if info["generation"] == 2:
                self._thaw_if_due()
            self._started = thread_time()
        elif thread_time() - self._started > _LONG_PAUSE_SECONDS:
            gc.freeze()

    def _thaw_if_due(self) -> None:
        blocks = sys.getallocatedblocks()
        self._blocks = min(self._blocks, blocks)
        if blocks > 2 * self._blocks and monotonic() > self._thawed_at + _SECONDS_BETWEEN_THAWS:
            self._thawed_at, self._blocks = monotonic(), blocks
            gc.unfreeze()


class _Trimmer:
    """Each cycle's large lists and arrays leave holes in the C heap, which glibc keeps unless told."""

    def __init__(self) -> None:
        self._trim = getattr(ctypes.pythonapi, "malloc_trim", None)
        self._trimmed_at = monotonic()

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        if self._trim and phase == "stop" and monotonic() > self._trimmed_at + _SECONDS_BETWEEN_TRIMS:
            self._trim(ctypes.c_size_t(0))
            self._trimmed_at = monotonic()


@contextmanager
def collecting_rarely() -> Iterator[None]:
    before, callbacks = gc.get_threshold(), (_Freezer(), _Trimmer())
    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.extend(callbacks)
    try:
        yield
    finally:
        for callback in callbacks:
            gc.callbacks.remove(callback)
        gc.unfreeze()
        gc.set_threshold(*before)


def collect_next() -> None:
    """Python counts objects made less objects freed, so while one replaces another the young pile up."""
    if gc.isenabled():
        _, young_ones, middle_ones = gc.get_count()
        gc.collect(2 if middle_ones > _THRESHOLDS[2] else 1 if young_ones > _THRESHOLDS[1] else 0)


@contextmanager
def not_collecting() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
