"""`APPORTION_SEEDS=1-1000` runs those seeds in place of the usual ones."""

import os
from functools import cache

import pytest

from support.simulation.world import simulate

QUICK = range(1, 13)
HAPPENINGS = (
    "RunTask", "KillTask", "Rescinded", "AgentRemoved", "RegisterAgain", "PodUpdates", "refusals", "restores",
    "nominated pods", "evicted pods", "interruptions", "unreachable tasks", "steps held back",
)  # fmt: skip


def seeds():
    if chosen := os.environ.get("APPORTION_SEEDS"):
        first, last = map(int, chosen.split("-"))
        return range(first, last + 1)
    return [*QUICK, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(QUICK.stop, 101))]


@cache
def tally(seed):
    return simulate(seed).checker.tally


@pytest.mark.parametrize("seed", seeds())
def test_the_books_hold_through_any_trouble(seed):
    assert tally(seed)["Offers"]


def test_a_seed_always_tells_the_same_story():
    assert repr(simulate(0).story) == repr(simulate(0).story)


@pytest.mark.slow
def test_the_storms_reach_what_they_are_meant_to():
    missing, candidates = set(HAPPENINGS), iter(range(1, 101))
    while missing and (seed := next(candidates, None)):
        missing -= set(+tally(seed))
    assert missing == set()
