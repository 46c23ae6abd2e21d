"""Named ways to choose among the nodes that fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from apportion.allocator.placement.plugins import Filter, Score
from apportion.allocator.placement.scores.allocation import Balanced, Emptiest, LeastAllocated, MostAllocated
from apportion.allocator.placement.scores.best_fit import LeastSpare
from apportion.allocator.placement.scores.chance import Chance
from apportion.allocator.placement.scores.defrag import KeepsGpusUsable
from apportion.allocator.placement.scores.images import ImageLocality
from apportion.allocator.placement.scores.neighbours import DefaultSpread, PreferredPods, PreferredSpread
from apportion.allocator.placement.scores.preferences import FewestTaints, PreferredNodes
from apportion.proto.errors import Refusal, quote


@dataclass(frozen=True)
class Policy:
    """The node with the highest weighted sum wins. A tie goes to the lowest row."""

    name: str
    scores: Mapping[type[Score], float]
    filters: Sequence[type[Filter]] = ()
    """Besides the built-in ones, which always apply."""

    def __post_init__(self) -> None:
        if not (isinstance(self.scores, Mapping) and _all_subclasses(self.scores, Score)):
            raise Refusal(f"the scores of policy {quote(self.name)} must map subclasses of Score to weights")
        if not _all_subclasses(self.filters, Filter):
            raise Refusal(f"the filters of policy {quote(self.name)} must be subclasses of Filter")


def _all_subclasses(kinds: Iterable[object], base: type) -> bool:
    return all(isinstance(kind, type) and issubclass(kind, base) for kind in kinds)


KUBE_SCHEDULER: dict[type[Score], float] = {
    LeastAllocated: 1,
    Balanced: 1,
    FewestTaints: 3,
    PreferredNodes: 2,
    DefaultSpread: 2,
    PreferredPods: 2,
    ImageLocality: 1,
}
# What pods and nodes state themselves, with the same weights.
PREFERENCES: dict[type[Score], float] = {
    FewestTaints: 3,
    PreferredNodes: 2,
    PreferredSpread: 2,
    PreferredPods: 2,
}

POLICIES: Mapping[str, Policy] = {
    policy.name: policy
    for policy in (
        Policy("default", KUBE_SCHEDULER),
        Policy("fair", {Emptiest: 1}),
        Policy("pack", {MostAllocated: 1, **PREFERENCES}),
        Policy("best-fit", {LeastSpare: 1, **PREFERENCES}),
        Policy("defrag", {KeepsGpusUsable: 1, LeastSpare: 0.0001, **PREFERENCES}),
        Policy("random", {Chance: 1}),
    )
}
