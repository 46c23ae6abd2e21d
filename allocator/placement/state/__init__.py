"""What filters and scores read: nodes, the pods on them, and storage."""

from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.state.residents import Residents
from apportion.allocator.placement.state.volumes import Volumes


class State:
    def __init__(self) -> None:
        self.nodes = Nodes()
        self.residents = Residents(self.nodes)
        self.volumes = Volumes(self.nodes)
