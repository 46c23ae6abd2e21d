"""What an allocator is configured with, and what a cycle gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.messages.offers import InverseOffer, Offer
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import Quantities

Pace = Callable[[], Iterable[int]]
"""Gives one pass its strides, in agents. When they run out, the other agents are left for the next cycle."""

_SHORTEST_INTERVAL = 1e-6


@dataclass(frozen=True)
class Rules:
    allocation_interval: float = 1.0
    seed: int = 0
    order: Literal["shuffle", "id"] = "shuffle"
    """The order in which a pass visits agents."""
    sorter: Literal["drf", "random"] = "drf"
    fair_sharing_excluded: frozenset[str] = frozenset()
    min_allocatable: tuple[Resources, ...] = (Resources.parse("cpus:0.01"), Resources.parse("mem:32"))

    def __post_init__(self) -> None:
        if not _SHORTEST_INTERVAL <= self.allocation_interval <= limits.SECONDS:
            raise Refusal(
                f"the allocation interval must be from {_SHORTEST_INTERVAL:f} to {limits.SECONDS} seconds, "
                f"not {self.allocation_interval}"
            )


@dataclass
class Cycle:
    """What one cycle made, by framework id."""

    offers: dict[str, list[Offer]] = field(default_factory=dict)
    inverse_offers: dict[str, list[InverseOffer]] = field(default_factory=dict)
    whole: bool = False
    """Whether it covered every agent, or completes an earlier one that set out to."""
    reach: list[int] | None = None
    """If it was cut short, how many agents each of its passes got through."""


class Headroom(NamedTuple):
    """What one bound of quota leaves of one resource. It may be negative."""

    holder: str
    """The role whose limit it is. Empty for the cluster, less what is held back for others' guarantees."""
    name: str
    left: int


class FrameworkDemand(NamedTuple):
    framework_id: str
    role: str
    used: Quantities
    offered: Quantities
    wanting: bool
    """It wants offers, and has not declined one of its size since it last launched or revived."""
    size: Quantities | None
    """None stands for a whole agent."""
