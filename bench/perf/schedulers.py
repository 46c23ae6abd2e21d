"""What a suite's scheduler names mean here."""

from collections.abc import Sequence
from typing import NamedTuple

from apportion.bench.perf.spelling import closest, fold
from apportion.proto.errors import Refusal, quote

OFFERS = "offers"
# Like our `fair`, YuniKorn by default picks the node that is least used.
_NEAREST = {"yunikorn": "fair", "default-scheduler": "default"}


class Scheduler(NamedTuple):
    name: str
    policy: str
    """Empty for two-level scheduling through offers."""
    label: str


def find_scheduler(name: str, policies: Sequence[str]) -> Scheduler:
    meanings = {policy: policy for policy in policies} | _NEAREST | {OFFERS: ""}
    for known, policy in meanings.items():
        if fold(known) == fold(name):
            return Scheduler(
                known, policy, f"Apportion {policy or OFFERS}" + f" (for {known})" * (known in _NEAREST)
            )
    raise Refusal(f"unknown scheduler name {quote(name)}; {closest(name, meanings)}", "unknown")
