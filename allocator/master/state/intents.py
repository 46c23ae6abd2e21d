"""What a long command is about to do, stored while it does it, so that the next start can finish it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from apportion.allocator.master.state.context import Context
from apportion.allocator.master.stored import Record, Stored

_Intent = TypeVar("_Intent", bound=Record)


@contextmanager
def intending(context: Context, table: str, intent: Record) -> Iterator[None]:
    """Carrying an intent out a second time must do no harm."""
    key = f"{table}/{context.epoch}-{next(context.serials)}"
    context.store(key, intent)
    yield
    if context.effects.writes.pop(key, None) is None:  # Most commands end in the step that they began in.
        context.store(key, None)


def unfinished(context: Context, stored: Stored, table: str, expected: type[_Intent]) -> Iterator[_Intent]:
    """Those that a crash cut short. The caller carries them out."""
    for name, intent in stored.table(table, expected):
        context.store(f"{table}/{name}", None)
        yield intent
