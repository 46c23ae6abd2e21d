"""Skipping the claimants who could not use an agent.

Those who refuse every agent stay first in the order, because they never get anything. Asking each of them
about each agent would cost agents x claimants. So claimants with the same demands are asked once, as a group.
"""

import heapq
from collections.abc import Hashable, Iterator

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.constraints import attribute_of, first_failed, keys_of
from apportion.allocator.core.books.minimum import meets
from apportion.allocator.core.books.nodes import Claimant, Node
from apportion.allocator.core.books.tree import Tree
from apportion.allocator.core.cycle.judge import usable_part
from apportion.allocator.core.cycle.orders import by_rank, place_of
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.resources import Resources


class _Group:
    """Claimants with the same capabilities, minimum and constraints, as a sparse copy of the tree."""

    def __init__(self, sample: Claimant) -> None:
        self.sample = sample
        self._children: dict[Node, set[Node]] = {}

    def add(self, node: Node) -> None:
        while node.parent and node not in self._children.setdefault(node.parent, set()):
            self._children[node.parent].add(node)
            node = node.parent

    def by_rank(self, node: Node) -> Iterator[Claimant]:
        ours = self._children[node]
        few = len(ours) * 8 < len(node.ranked)
        for rank in sorted([child.rank for child in ours if child.rank]) if few else node.ranked:
            if rank[3] in ours:
                yield from self.by_rank(rank[3]) if rank[3].ranked else (rank[3],)


class Shortlist:
    """Holds while no claimant joins the order and the tree keeps its shape."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        groups: dict[Hashable, _Group] = {}
        for claimant in by_rank(tree.root):
            demands = _demands(claimant)
            (groups.get(demands) or groups.setdefault(demands, _Group(claimant))).add(claimant)
        self._queues = [groups.pop(PODS)] if PODS in groups else []
        self._unkeyed: list[_Group] = []
        self._keyed: dict[str, dict[str, list[_Group]]] = {}
        """By attribute and value: the groups whose constraints ask for some such value."""
        for group in groups.values():
            keys = keys_of(group.sample.constraints)
            for name, value in keys:
                self._keyed.setdefault(name, {}).setdefault(value, []).append(group)
            if not keys:
                self._unkeyed.append(group)
        tests = (test for group in groups.values() for each in group.sample.constraints for test in each)
        self._attributes = list({test.attribute for test in tests})
        self._admitting: dict[Hashable, list[_Group]] = {}

    def by_rank(self, agent: Agent, free: Resources) -> Iterator[Claimant]:
        """In order, perhaps with repeats: the queues, and everyone who could take some of `free`."""
        root, roles = self._tree.root, self._tree.roles
        unreserved = free.where(lambda kind: not kind.reservations) if agent.special else free
        orders = [
            group.by_rank(root)
            for group in self._groups_admitting(agent.info)
            if (group.sample.takes_gpus or not agent.has_gpus)
            and meets(usable_part(group.sample, unreserved) if agent.special else free, group.sample.minimum)
        ]
        orders += [group.by_rank(root) for group in self._queues]
        if agent.special:
            orders += [by_rank(roles[path]) for path in {kind.role for kind in free.others} if path in roles]
        return orders[0] if len(orders) == 1 else heapq.merge(*orders, key=place_of)

    def _groups_admitting(self, agent: AgentInfo) -> list[_Group]:
        values = tuple([attribute_of(agent, name) for name in self._attributes])
        if values not in self._admitting:
            groups = set(self._unkeyed)
            for name, by_value in self._keyed.items():
                value = attribute_of(agent, name)
                if isinstance(value, str):
                    groups.update(by_value.get(value, ()))
                elif value is not None:
                    groups.update(*by_value.values())
            self._admitting[values] = [
                each for each in groups if not first_failed(each.sample.constraints, agent)
            ]
        return self._admitting[values]


def _demands(claimant: Claimant) -> Hashable:
    if claimant.name == PODS:
        return PODS
    constraints = tuple(map(tuple, claimant.constraints))
    return claimant.takes_gpus, claimant.takes_revocable, claimant.takes_shared, claimant.minimum, constraints
