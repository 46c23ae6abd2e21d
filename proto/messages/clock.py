"""The manual clock, and how simulators keep in step with it."""

from apportion.proto.messages.base import Command, Event, View


class ClockView(View, frozen=True):
    now: float
    manual: bool
    allocation_interval: float


class GetClock(Command[ClockView], frozen=True):
    pass


class Advance(Command[ClockView], frozen=True):
    """Move the manual clock from deadline to deadline, settling at each and at the end."""

    seconds: float


class Settle(Command[ClockView], frozen=True):
    """Answered once all that is due has happened, in connected simulators too."""


class FollowClock(Command[None], frozen=True):
    """Promise to answer each `Step`. Only on the manual clock."""


class Step(Event, frozen=True):
    """React to the events before this one, do what is due at `now`, then send `StepDone`.

    What a follower sends in between is held, and applied with the others' in an order fixed by ids.
    """

    number: int
    now: float


class StepDone(Command[None], frozen=True):
    number: int
    next_deadline: float | None = None
    """When the follower next has something to do, unless events come first."""
