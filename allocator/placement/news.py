"""What has happened lately that could let a waiting pod in."""

from dataclasses import dataclass, field

from apportion.allocator.placement.state.node import Node
from apportion.allocator.placement.state.residents import Group


@dataclass(slots=True)
class News:
    roomier: dict[Node, None] = field(default_factory=dict)
    """Nodes that are new or changed, or on which something was freed."""
    arrived: set[Group] = field(default_factory=set)
    left: set[Group] = field(default_factory=set)
    nodes_changed: bool = False
    storage_changed: bool = False

    def __bool__(self) -> bool:
        return bool(self.roomier or self.arrived or self.left or self.nodes_changed or self.storage_changed)
