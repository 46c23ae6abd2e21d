"""The half of the placer that changes nothing."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from apportion.allocator.placement.bindings import Assignment, Binding, Plan
from apportion.allocator.placement.explaining import explain, why_not
from apportion.allocator.placement.gangs.members import Gang, in_order
from apportion.allocator.placement.gangs.planner import plan_gang
from apportion.allocator.placement.preemption.planner import plan_preemption
from apportion.allocator.placement.preemption.rules import GangOf, Rules
from apportion.allocator.placement.room import copies, has_host, hosts
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import RowArray
from apportion.allocator.placement.view import View
from apportion.proto.messages.pods import PodExplanation
from apportion.proto.resources import Resources

Vetoes = Mapping[int, Collection[str]]
_MOST_HOST_LISTS = 64
_MOST_TRIED_IN_TURN = 40
"""Up to this many nodes, trying each is quicker than ranking them all."""


class Questions:
    def __init__(self, view: View) -> None:
        self._view, self._nodes = view, view.nodes
        self._hosts: dict[Shape, Sequence[str]] = {}
        self._hosts_version = -1
        self._last_hosts: tuple[bytes, Sequence[str]] = b"", ()
        """Most shapes have the same hosts, and naming them takes longer than finding them."""

    def best(self, shape: Shape) -> str | None:
        node = self._view.search(shape).best()
        return None if node is None else node.name

    def ranked(self, shape: Shape) -> list[str]:
        """Every node that fits, best first."""
        return [node.name for node in self._view.search(shape).ranked()]

    def feasible(self, shape: Shape) -> RowArray:
        """The rows of `state.nodes` that fit. It is quicker than `ranked`."""
        return self._view.search(shape).feasible()

    def fits(self, shape: Shape, node: str) -> bool:
        return self._view.search(shape).allows(self._nodes.rows[node])

    def why_not(self, shape: Shape, node: str) -> str:
        """What rules the node out, or by which score it loses most. Empty if no node is better."""
        return why_not(self._view, shape, self._nodes.rows[node])

    def room(self, shape: Shape) -> dict[str, int]:
        """How many copies fit on each node that has room for any, if no other pod keeps them away."""
        rows = self._view.search(shape).with_room()
        return dict(zip(self._names(rows), copies(self._nodes, shape, rows).tolist(), strict=True))

    def has_total_room_for(self, amounts: Mapping[str, int]) -> bool:
        """Whether all nodes together have that much free."""
        return self._nodes.have_in_all(amounts)

    def hosts(self, shape: Shape) -> Sequence[str]:
        """The nodes that would pass the static filters and have room if they were empty."""
        if self._hosts_version != self._nodes.version or len(self._hosts) > _MOST_HOST_LISTS:
            self._hosts, self._hosts_version, self._last_hosts = {}, self._nodes.version, (b"", ())
        if shape not in self._hosts:
            rows = hosts(self._view, shape)
            if self._last_hosts[0] != (key := rows.tobytes()):
                self._last_hosts = key, self._names(rows)
            self._hosts[shape] = self._last_hosts[1]
        return self._hosts[shape]

    def could_fit(self, shapes: Sequence[Shape], minimum: int | None = None, topology: str = "") -> bool:
        """Whether a pod or gang would fit on the empty cluster."""
        if len(shapes) == 1 and not topology:
            return has_host(self._view, shapes[0])
        gang = self._gang(shapes, minimum, topology, None, None)
        return gang is not None and plan_gang(self._view.emptied(), gang, scored=False) is not None

    def plan(
        self,
        shapes: Sequence[Shape],
        minimum: int | None = None,
        topology: str = "",
        nodes: Iterable[str] | None = None,
        vetoes: Vetoes | None = None,
    ) -> Plan | None:
        """Nodes for one pod, or for all of a gang or just its `minimum`.

        All share one value of the label `topology`. Only `nodes` are used, the earlier ones first whatever
        their scores. `vetoes` has the nodes that a member must avoid, by its index.
        """
        nodes = None if nodes is None else list(nodes)
        if _needs_no_gang(shapes, minimum, topology, nodes, vetoes):
            return self._plan_for_one(shapes[0], nodes)
        gang = self._gang(shapes, minimum, topology, nodes, vetoes)
        return gang and self._plan_for(gang)

    def preempt(
        self,
        shapes: Sequence[Shape],
        minimum: int | None = None,
        topology: str = "",
        nodes: Iterable[str] | None = None,
        vetoes: Vetoes | None = None,
        *,
        may_evict: Callable[[Binding], bool] | None = None,
        acceptable: Callable[[list[Binding]], bool] | None = None,
        gang_of: GangOf | None = None,
        waiting: Iterable[tuple[Shape, int]] = (),
    ) -> Plan | None:
        """Like `plan`, but with the victims that it takes, of which none could be spared.

        `may_evict` picks the candidates, by default those of lower priority, and `acceptable` judges a set of
        them. `gang_of` gives a pod's running gang and its minimum. `waiting` has the pending pods, which
        disruption budgets count as unavailable.
        """
        nodes = None if nodes is None else list(nodes)
        view, gang = self._view, self._gang(shapes, minimum, topology, nodes, vetoes)
        if gang is None:
            return None
        alone = _needs_no_gang(shapes, minimum, topology, nodes, vetoes)
        plan = self._plan_for_one(shapes[0], nodes) if alone else self._plan_for(gang)
        if plan or any(shape.spec.preemption_policy == "Never" for shape in shapes):
            return plan
        priority = max(shape.spec.priority for shape in shapes)
        return plan_preemption(
            view, gang, Rules(view.state, priority, may_evict, acceptable, gang_of, waiting)
        )

    def explain(
        self,
        shape: Shape,
        binding: Binding | None = None,
        vetoes: Mapping[str, str] | None = None,
        listed: int = 5,
    ) -> PodExplanation:
        """Account for every node, and score the `listed` best. A `binding` is left out of the picture."""
        return explain(self._view, shape, binding, vetoes or {}, listed)

    def depends_on_others(self, shape: Shape) -> bool:
        """Whether it may fit after a change that frees nothing, going by its searches so far."""
        return shape.dependent

    def bindings_on(self, node: str) -> list[Binding]:
        return list(self._nodes.named(node).bindings)

    def nodes_beside(self, node: str, label: str) -> list[str]:
        """Those that share a node's value of a label, itself included."""
        column = self._nodes.labels.codes(label).column
        domain = column[self._nodes.rows[node]]
        return self._names(np.flatnonzero(column == domain)) if domain else []

    def withheld(self, node: str) -> Resources:
        """What must stay out of offers: pods' host ports, and the rest of each shared GPU."""
        return self._nodes.named(node).withheld()

    def _plan_for_one(self, shape: Shape, nodes: list[str] | None) -> Plan | None:
        node = self.best(shape) if nodes is None else self._first_fitting(shape, nodes)
        return None if node is None else Plan([Assignment(0, shape, node)])

    def _plan_for(self, gang: Gang) -> Plan | None:
        assignments = plan_gang(self._view, gang)
        return Plan(assignments) if assignments else None

    def _first_fitting(self, shape: Shape, nodes: list[str]) -> str | None:
        search, rows = self._view.search(shape), self._nodes.rows
        return next((name for name in nodes if name in rows and search.allows(rows[name])), None)

    def _names(self, rows: RowArray) -> list[str]:
        return [node.name for node in self._nodes.at(rows)]

    def _gang(
        self,
        shapes: Sequence[Shape],
        minimum: int | None,
        topology: str,
        nodes: Iterable[str] | None,
        vetoes: Vetoes | None,
    ) -> Gang | None:
        """None while it has fewer members than its minimum."""
        minimum, rows = max(1, minimum or len(shapes)), self._nodes.rows
        bias = (
            None if nodes is None else in_order(self._nodes, [rows[name] for name in nodes if name in rows])
        )
        return Gang(shapes, minimum, topology, bias, vetoes or {}) if minimum <= len(shapes) else None


def _needs_no_gang(
    shapes: Sequence[Shape], minimum: int | None, topology: str, nodes: list[str] | None, vetoes: object
) -> bool:
    """Whether it is one pod, to be tried on all nodes or on few."""
    alone = len(shapes) == 1 and minimum in (None, 1) and not (topology or vetoes)
    return alone and (nodes is None or len(nodes) <= _MOST_TRIED_IN_TURN)
