"""What a suite's scheduler names mean here."""

from collections.abc import Sequence
from typing import NamedTuple

from apportion.bench.perf.spelling import closest, fold
from apportion.proto.errors import Refusal, quote

OFFERS = "offers"
DISCLAIMER = (
    "All results are of Apportion's own policies. The names yunikorn and default-scheduler only select "
    "the nearest of them: neither YuniKorn nor kube-scheduler was run."
)
# Like our `fair`, YuniKorn by default picks the node that is least used.
_NEAREST = {"yunikorn": "fair", "default-scheduler": "default"}


class Scheduler(NamedTuple):
    name: str
    policy: str
    """Empty for two-level scheduling through offers."""

    @property
    def label(self) -> str:
        if not self.policy:
            return "Apportion offers"
        return f"Apportion {self.policy}" + f" (for {self.name})" * (self.name in _NEAREST)


def find_scheduler(name: str, policies: Sequence[str]) -> Scheduler:
    meanings = {policy: policy for policy in policies} | _NEAREST | {OFFERS: ""}
    for known, policy in meanings.items():
        if fold(known) == fold(name):
            return Scheduler(known, policy)
    raise Refusal(f"unknown scheduler name {quote(name)}; {closest(name, meanings)}", "unknown")
