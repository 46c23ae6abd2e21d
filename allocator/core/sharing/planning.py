"""Putting a unit's request to the placer, with what slow predicates have said about it."""

from collections.abc import Mapping, Sequence
from typing import Any

from apportion.allocator.core.sharing.protocols import Host, Placer, Plan, Predicates
from apportion.allocator.core.sharing.queues import Queue, Unit


class Planner:
    """Asks the placer, or an overlay of it, about units."""

    def __init__(
        self, placer: Placer, host: Host, queues: Mapping[str, Queue], predicates: Predicates | None
    ) -> None:
        self._placer, self._queues, self._predicates = placer, queues, predicates
        self._host = host
        self.has_predicates = predicates is not None

    def hosts(self, unit: Unit) -> Sequence[str]:
        """The nodes that would hold one of its members if they were empty."""
        each = [self._placer.hosts(shape) for shape in unit.group.shapes]
        nodes = each[0] if len(each) == 1 else list({node: None for some in each for node in some})
        if self._predicates and len(unit.pods) == 1 and (vetoed := self._predicates.vetoes(unit).get(0)):
            nodes = [node for node in nodes if node not in vetoed]
        return self._in_domain(unit, nodes) if unit.group.request.beside else nodes

    def goes_by_size(self, unit: Unit) -> bool:
        """Whether amounts alone decide how many of its members a host holds, so that counting will do."""
        group, shape = unit.group, unit.group.shapes[0]
        if self.has_predicates or len(group.shapes) > 1 or group.request.topology or group.has_claims:
            return False
        if "gpus" in shape.requests or shape.spec.host_ports or self._placer.depends_on_others(shape):
            return False
        return group.request.minimum == 1 or not self._host.limits_pods

    def plan(self, unit: Unit, view: Placer, nodes: Sequence[str] | None = None) -> Plan | None:
        """On these `nodes` only, the earlier the better."""
        request, vetoes = unit.group.request, None
        if request.beside:
            nodes = self._in_domain(unit, nodes)
        if self._predicates:
            vetoes = self._predicates.vetoes(unit)
            approved = [node for node in self._predicates.approved(unit) if nodes is None or node in nodes]
            if approved and (
                plan := view.plan(request.shapes, request.minimum, request.topology, approved, vetoes)
            ):
                return plan
        return view.plan(request.shapes, request.minimum, request.topology, nodes, vetoes)

    def preempt(self, unit: Unit, view: Placer, **rules: Any) -> Plan | None:
        request, vetoes = unit.group.request, self._predicates.vetoes(unit) if self._predicates else None
        classes = (group for queue in self._queues.values() for group in queue.classes.values())
        waiting = ((shape, group.count) for group in classes for shape in group.request.shapes)
        return view.preempt(
            request.shapes, request.minimum, request.topology, vetoes=vetoes, waiting=waiting, **rules
        )

    def approve(self, unit: Unit, plan: Plan, view: Placer) -> bool:
        return self._predicates is None or self._predicates.approve(unit, plan, view)

    def _in_domain(self, unit: Unit, nodes: Sequence[str] | None) -> Sequence[str]:
        request = unit.group.request
        domain = self._placer.nodes_beside(request.beside, request.topology)
        return domain if nodes is None else list(filter(set(domain).__contains__, nodes))
