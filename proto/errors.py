"""The one error that bad input raises."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Code = Literal[
    "invalid",  # Malformed, or against the rules.
    "unknown",  # Names something that does not exist.
    "conflict",  # Well formed, but the cluster's state does not allow it.
    "limit",  # Past a documented limit.
    "unauthenticated",
    "forbidden",
    "disconnected",  # The framework is not subscribed on this connection.
    "not_leader",
    "unavailable",  # The other side is gone, stopping or too slow.
]


class Refusal(ValueError):
    """A request was turned down, and nothing changed. The message names the cause."""

    def __init__(self, message: str, code: Code = "invalid", *, leader: str | None = None) -> None:
        super().__init__(message)
        self.code: Code = code
        self.leader = leader
        """With `not_leader`: the leader's HOST:PORT for the same protocol, if there is a leader."""


def quote(value: object) -> str:
    """Someone's value, escaped and cut short enough to stand in a message."""
    text = repr(value[:81]) if isinstance(value, str | bytes) else reprlib.repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def printable(value: object) -> str:
    """With control characters spelt out, so that a name cannot forge a line or steer the terminal."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@contextmanager
def lone_error(cancellation: type[BaseException] | tuple[()] = ()) -> Iterator[None]:
    """Take the wrapping off an exception group that holds one error, or only refusals.

    A nursery wraps whatever passes through it, which would hide a `Refusal` from a plain `except`.
    A `cancellation` that came at the same moment is dropped, since it comes again at the next checkpoint.
    """
    try:
        yield
    except BaseExceptionGroup as group:
        errors = [error for error in _leaves(group) if not isinstance(error, cancellation)]
        if not errors or (len(errors) > 1 and not all(isinstance(error, Refusal) for error in errors)):
            raise
    else:
        return
    raise errors[0]


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error
