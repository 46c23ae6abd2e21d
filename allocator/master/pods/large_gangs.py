"""Starting a gang in slices. Room for all of it is taken in the books first, so none of it can be refused."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from apportion.allocator.core.sharing.amounts import multiplied
from apportion.allocator.core.sharing.protocols import Binding, Plan
from apportion.allocator.core.sharing.queues import Unit
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.placer import Placer
from apportion.allocator.master.pods.records import PodRecord
from apportion.allocator.master.records import Agent
from apportion.allocator.master.slices import Slices, chunks
from apportion.proto.durations import to_seconds
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.tasks import GangMember
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import DEVICE

_MOST_AT_ONCE = 1000
_PER_SLICE = 250
_NODE_AND_SHAPE = attrgetter("node", "shape")


def is_large(unit: Unit, plan: Plan) -> bool:
    """The books cannot keep claims, host ports or parts of GPUs for later, nor a bridge's pods."""
    if len(plan.assignments) <= _MOST_AT_ONCE or unit.pods[0].template.mirror:
        return False
    return not any(
        shape.claims or shape.spec.host_ports or 0 < shape.gpus < DEVICE for shape in unit.group.shapes
    )


class LargeGangs:
    """A member whose agent goes before its turn is lost, as it would have been just after."""

    def __init__(
        self,
        cluster: Cluster,
        placer: Placer,
        start: Callable[[list[PodRecord], Sequence[Binding]], None],
        lose: Callable[[PodRecord], None],
    ) -> None:
        self.starting = False
        """Nothing else may be placed meanwhile, since the placer has yet to see the members."""
        self._cluster, self._placer, self._start, self._lose = cluster, placer, start, lose

    def start(self, unit: Unit, assignments: Sequence[Any], ranks: Iterator[GangMember]) -> None:
        """In the order of the ranks, so that after a crash the rest follow on."""
        cluster, agents = self._cluster, {}
        for node, room in _rooms(assignments):
            cluster.allocator.use(PODS, unit.group.request.role, node, room)
            agents[node] = cluster.agents[node]
        self.starting = True
        cluster.defer(self._in_slices(unit, assignments, ranks, agents))

    def _in_slices(
        self, unit: Unit, assignments: Sequence[Any], ranks: Iterator[GangMember], agents: dict[str, Agent]
    ) -> Slices[None]:
        known = self._cluster.agents.by_id
        for some in chunks(assignments, _PER_SLICE):
            theirs = [agents[each.node] for each in some]
            while any(agent.locked for agent in theirs):
                yield
            gone = {agent.id for agent in theirs if known.get(agent.id) is not agent}
            self._start_some(unit, some, ranks, gone)
            yield
        self.starting = False

    def _start_some(
        self, unit: Unit, some: Sequence[Any], ranks: Iterator[GangMember], gone: set[str]
    ) -> None:
        cluster, placer, pods, bindings = self._cluster, self._placer, [], []
        for node, room in _rooms(some):
            if node not in gone:
                cluster.allocator.finish(PODS, unit.group.request.role, node, room)
                placer.add_free(node, room.plain)
        for (member, shape, node, gpus), rank in zip(some, ranks, strict=False):
            pod = unit.pods[member]
            if pod.state != "pending":
                continue
            if node in gone or cluster.agents[node].drain:
                self._lose(pod)
            else:
                pod.member = rank
                pods.append(pod)
                bindings.append(placer.bind(shape, node, gpus, started=to_seconds(cluster.now)))
        self._start(pods, bindings)


def _rooms(assignments: Sequence[Any]) -> Iterator[tuple[str, Resources]]:
    for (node, shape), count in Counter(map(_NODE_AND_SHAPE, assignments)).items():
        yield node, Resources(multiplied(shape.requests, count), {})
