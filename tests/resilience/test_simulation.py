"""`APPORTION_SEEDS=1-1000` runs those seeds in place of the quick batch."""

import os
from collections import Counter

import pytest

from support.simulation.world import simulate

FIRST, LAST = map(int, os.environ.get("APPORTION_SEEDS", "1-20").split("-"))


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_the_books_hold_through_any_trouble(seed):
    assert simulate(seed).checker.tally["Offers"]


def test_a_seed_always_tells_the_same_story():
    assert repr(simulate(0).story) == repr(simulate(0).story)


def test_the_storms_reach_what_they_are_meant_to():
    tally = sum((simulate(seed).checker.tally for seed in range(1, 6)), Counter())
    for happening in (
        "RunTask",
        "KillTask",
        "Rescinded",
        "AgentRemoved",
        "PodUpdates",
        "refusals",
        "restores",
        "nominated pods",
        "evicted pods",
        "interruptions",
        "unreachable tasks",
        "RegisterAgain",
        "steps held back",
    ):
        assert tally[happening], happening
