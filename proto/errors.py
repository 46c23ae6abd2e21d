"""The one error that bad input raises."""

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
    text = repr(value[:81] if isinstance(value, str | bytes) else value)
    return text if len(text) <= 80 else text[:77] + "..."
