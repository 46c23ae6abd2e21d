"""Allocator time is whole nanoseconds, so that ten steps of 0.1 s land on a tick. Messages carry seconds."""

from apportion.proto import limits
from apportion.proto.errors import Refusal

SECOND = 1_000_000_000


def to_nanos(seconds: float) -> int:
    whole = int(seconds)
    return whole * SECOND + round((seconds - whole) * SECOND)


def to_seconds(nanos: int) -> float:
    return nanos / SECOND


def check_seconds(seconds: float, what: str) -> None:
    # Written so that NaN fails too.
    if not 0 <= seconds <= limits.SECONDS:
        raise Refusal(f"{what} must be from 0 to {limits.SECONDS} seconds, not {seconds}")
