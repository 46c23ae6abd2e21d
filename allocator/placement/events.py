"""Cluster events: the recent changes that could let a waiting pod in."""

from dataclasses import dataclass, field

from apportion.allocator.placement.terms import Traits


@dataclass(slots=True)
class ClusterEvents:
    roomier: set[int] = field(default_factory=set)
    """The rows of nodes that are new or changed, or on which something was freed."""
    arrived: set[Traits] = field(default_factory=set)
    left: set[Traits] = field(default_factory=set)
    specs_changed: bool = False
    """Those of nodes or namespaces."""
    storage_changed: bool = False

    def __bool__(self) -> bool:
        return bool(self.roomier or self.arrived or self.left or self.specs_changed or self.storage_changed)
