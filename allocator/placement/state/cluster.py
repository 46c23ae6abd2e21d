"""The whole picture of a cluster, and the only place where a pod is put on a node or taken off."""

from apportion.allocator.placement.bindings import Binding
from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.state.objects import Objects
from apportion.allocator.placement.state.pods import PodCounts
from apportion.allocator.placement.state.volumes import Volumes
from apportion.allocator.placement.terms import PodSet, Traits


class State:
    def __init__(self, nodes: Nodes, pods: PodCounts, volumes: Volumes, objects: Objects) -> None:
        self.nodes, self.pods, self.volumes, self.objects = nodes, pods, volumes, objects

    @staticmethod
    def new() -> "State":
        nodes, objects = Nodes(), Objects()
        return State(nodes, PodCounts(nodes, objects), Volumes(nodes), objects)

    def overlay(self) -> "State":
        """A state whose changes leave this one alone. It holds until this one changes."""
        nodes, objects = self.nodes.overlay(), self.objects.overlay()
        return State(nodes, PodCounts(nodes, objects, self.pods), self.volumes.overlay(nodes), objects)

    def emptied(self) -> "State":
        """An overlay with nothing on any node."""
        nodes, objects = self.nodes.emptied().overlay(), self.objects.overlay()
        nodes.position = self.nodes.position + 1  # So that no plugin trusts what it has kept of their load.
        return State(nodes, PodCounts(nodes, objects), self.volumes.emptied(nodes), objects)

    def covers(self, pods: PodSet, traits: Traits) -> bool:
        return pods.covers(traits.namespace, dict(traits.labels), self.objects.namespaces)

    def occupy(self, binding: Binding, traits: Traits) -> None:
        nodes, row = self.nodes, binding.row
        node = nodes.edit(row)
        node.add(binding, traits)
        nodes.refresh(node)
        self.pods.add(traits, row, 1)
        if binding.shape.claims:
            self.volumes.use(binding.shape.claims, row, 1)

    def vacate(self, binding: Binding) -> Traits:
        """Returns what `occupy` needs to put it back."""
        nodes, row = self.nodes, binding.row
        node = nodes.edit(row)
        traits = node.remove(binding)
        nodes.refresh(node)
        self.pods.add(traits, row, -1)
        if binding.shape.claims:
            self.volumes.use(binding.shape.claims, row, -1)
        return traits
