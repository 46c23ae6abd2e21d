"""Placing pods one turn after another, with gangs and preemption as in the daemon."""

import copy
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from apportion.allocator.placement.bindings import Assignment, Binding, Plan
from apportion.allocator.placement.offline.snapshot import Track, untracked
from apportion.allocator.placement.placer import Placer
from apportion.allocator.placement.shapes import Shape
from apportion.proto.kube.manifests import past_taints
from apportion.proto.messages.pod_specs import Pod
from apportion.proto.messages.pods import PodExplanation

Turn = Sequence[Pod]
"""One pod, or the members of a gang."""
_SCORES_LISTED = 20


class Outcome(NamedTuple):
    node: str | None
    message: str = ""
    """Why it has no node."""
    gpus: tuple[int, ...] = ()
    victims: Sequence[str] = ()
    feasible: bytes = b""
    """A bit for each row of the placer, as thousands of pods may each fit thousands of nodes."""


class Options(NamedTuple):
    each: bool = False
    """Judge every pod alone, and keep none."""
    preempt: bool = False
    feasible: bool = False
    """Note the nodes that each pod fits."""
    why: str = ""
    """The id of a pod to explain."""


class Request(NamedTuple):
    """The arguments of `Placer.plan`."""

    shapes: list[Shape]
    minimum: int = 1
    topology: str = ""


class Scheduler:
    """The `owner` of a binding is the pod, which names a node only if it ran already."""

    def __init__(self, placer: Placer, running: Iterable[Binding], options: Options) -> None:
        self.placer, self.options = placer, options
        self.outcomes: dict[str, Outcome] = {}
        self.explanation: PodExplanation | None = None
        self.warnings: list[str] = []
        self._gangs: dict[tuple[str, str], list[Binding]] = {}
        self._refusals: dict[Shape, str] = {}
        """The explanations that still hold, as many replicas may share one."""
        self._lowest_placed = 2**31
        for binding in running:
            self._join_gang(binding)

    def fork(self) -> "Scheduler":
        """One that goes on from here in an overlay."""
        twin = copy.copy(self)
        twin.placer, twin.outcomes, twin._refusals = self.placer.overlay(), dict(self.outcomes), {}
        twin._gangs = {key: list(members) for key, members in self._gangs.items()}
        twin.warnings = list(self.warnings)
        return twin

    def turns(self, pods: Iterable[Pod]) -> list[Turn]:
        """Pods that name their node pass no queue. The rest go by priority, then in the order given."""
        turns: dict[object, list[Pod]] = {}
        for pod in pods:
            together = pod.gang and not (self.options.each or pod.node)
            turns.setdefault((pod.namespace, pod.gang) if together else pod.id, []).append(pod)
        return sorted(turns.values(), key=lambda turn: (not turn[0].node, -max(pod.priority for pod in turn)))

    def place(self, pods: Sequence[Pod], track: Track = untracked) -> None:
        """Those that other pods kept out get another turn, for as long as that places any."""
        while pods:
            for turn in track(self.turns(pods), "Placing"):
                self._take(turn)
            left = [pod for pod in pods if self.outcomes[pod.id].node is None]
            if len(left) == len(pods) or self.options.each:
                return
            pods = [pod for turn in self.turns(left) if self._depends_on_others(turn) for pod in turn]

    def request(self, turn: Turn) -> Request:
        """A gang that has begun is tied to its domain."""
        first = turn[0]
        begun = self._members(first)
        if begun and (key := first.gang_topology):
            labels = self.placer.state.nodes.named(begun[0].node).spec.labels
            tie = {key: labels[key]} if key in labels else {}
            turn = [replace(pod, node_selector=pod.node_selector | tie) for pod in turn]
        shapes = [self.placer.shape(pod) for pod in turn]
        if not first.gang or self.options.each:
            return Request(shapes)
        return Request(shapes, max(1, self._needed(turn)), "" if begun else first.gang_topology)

    def commit(self, turn: Turn, plan: Plan) -> None:
        placer = self.placer.overlay() if self.options.each else self.placer
        victims = _victims_by_member(plan)
        placer.count_evictions(plan.victims)
        for victim in plan.victims:
            placer.release(victim)
            if not self.options.each and victim in (members := self._members(victim.owner)):
                members.remove(victim)
        for member, shape, node, gpus in plan.assignments:
            pod = turn[member]
            feasible = b"" if member in victims else self._feasible(placer, shape)
            binding = placer.bind(shape, node, gpus, owner=replace(pod, node="") if pod.node else pod)
            self.outcomes[pod.id] = Outcome(node, "", binding.gpus, victims.get(member, ()), feasible)
            if pod.id == self.options.why:
                self.explanation = replace(placer.explain(shape, binding, listed=_SCORES_LISTED), id=pod.id)
            if not self.options.each:
                self._join_gang(binding)
                self._lowest_placed = min(self._lowest_placed, pod.priority)
                self._refusals.clear()

    def refuse(self, turn: Turn) -> None:
        """Say why these have no node, as things stand."""
        request = self.request(turn)
        note = self._gang_note(turn, request)
        for pod, shape in zip(turn, request.shapes, strict=True):
            if shape not in self._refusals:
                self._refusals[shape] = self.placer.explain(shape, listed=0).message
            message = note + self._refusals[shape]
            self.outcomes[pod.id] = Outcome(None, message, feasible=self._feasible(self.placer, shape))
            if pod.id == self.options.why:
                found = self.placer.explain(shape, listed=_SCORES_LISTED)
                self.explanation = replace(found, id=pod.id, message=message)

    def nodes_changed(self) -> None:
        self._refusals.clear()

    def _take(self, turn: Turn) -> None:
        if turn[0].node and not turn[0].defect and turn[0].node in self.placer.state.nodes.rows:
            self._put_on_its_node(turn[0])
            return
        rest = turn
        if self._needed(turn) > 0 and (rest := self._take_together(turn)) is turn:
            return
        for pod in rest:  # The members above a gang's minimum follow as ordinary pods.
            self._take_together([pod])

    def _depends_on_others(self, turn: Turn) -> bool:
        return any(map(self.placer.depends_on_others, self.request(turn).shapes))

    def _take_together(self, turn: Turn) -> Turn:
        """Returns those that are left: the turn itself if it was refused."""
        request = self.request(turn)
        plan = self._preempt(turn, request) if self.options.preempt else self.placer.plan(*request)
        if plan is None:
            self.refuse(turn)
            return turn
        self.commit(turn, plan)
        placed = {each.member for each in plan.assignments}
        return [pod for member, pod in enumerate(turn) if member not in placed]

    def _preempt(self, turn: Turn, request: Request) -> Plan | None:
        priority = max(pod.priority for pod in turn)

        def ran_already(binding: Binding) -> bool:
            return bool(binding.owner.node) and binding.owner.priority < priority

        def gang_of(binding: Binding) -> tuple[Sequence[Binding], int] | None:
            members = self._members(binding.owner)
            return (members, binding.owner.gang_min or len(members)) if members else None

        return self.placer.preempt(
            *request,
            may_evict=ran_already if self._lowest_placed < priority else None,
            gang_of=gang_of if self._gangs else None,
        )

    def _put_on_its_node(self, pod: Pod) -> None:
        """No scheduler sees it."""
        pod = past_taints(pod)
        if reason := _kubelets_objection(self.placer, pod):
            self.warnings.append(f"pod {pod.id} names {pod.node}, whose kubelet would refuse it: {reason}")
        self.commit([pod], Plan([Assignment(0, self.placer.shape(pod), pod.node)]))

    def _members(self, pod: Pod) -> list[Binding]:
        """Those of its gang that have a node."""
        return self._gangs.get((pod.namespace, pod.gang), []) if pod.gang else []

    def _join_gang(self, binding: Binding) -> None:
        if (pod := binding.owner).gang:
            self._gangs.setdefault((pod.namespace, pod.gang), []).append(binding)

    def _needed(self, turn: Turn) -> int:
        """How many of them must start together."""
        first = turn[0]
        if self.options.each or first.gang_min is None:
            return len(turn)
        return first.gang_min - len(self._members(first))

    def _gang_note(self, turn: Turn, request: Request) -> str:
        first, size = turn[0], len(turn)
        if first.defect:
            return ""
        if request.minimum > size:
            members = size + len(self._members(first))
            note = f"its gang has {members} of the {first.gang_min} members that it needs"
        elif request.minimum > 1 or request.topology:
            part = "as a whole" if request.minimum == size else f"with its minimum of {first.gang_min}"
            note = f"its gang of {size} does not fit {part}"
            note += f" within one {request.topology}" * bool(request.topology)
        else:
            return ""
        return f"{note}; for this pod alone, "

    def _feasible(self, placer: Placer, shape: Shape) -> bytes:
        if not self.options.feasible:
            return b""
        # With `each`, the placer below the overlay has the same answer, and has it cached.
        rows = (self.placer if self.options.each else placer).feasible(shape)
        return np.packbits(np.bincount(rows).astype(np.bool_)).tobytes()


def _kubelets_objection(placer: Placer, pod: Pod) -> str:
    """A kubelet checks resources, ports, selectors and taints, but nothing that concerns other pods."""
    shape = placer.shape(replace(pod, affinity=(), anti_affinity=(), spread=(), claims=()))
    if placer.fits(shape, pod.node):
        return ""
    for each in placer.explain(shape, listed=0).rejections:
        if pod.node in each.examples:
            return "" if each.cause == "pod_affinity" else each.text
    return "a taint or its selector"


def _victims_by_member(plan: Plan) -> dict[int, list[str]]:
    """Each is put down to the first member that goes to its node, or else to the first of all."""
    first_on = {each.node: each.member for each in reversed(plan.assignments)} if plan.victims else {}
    victims: dict[int, list[str]] = {}
    for victim in sorted(plan.victims, key=lambda each: each.owner.id):
        victims.setdefault(first_on.get(victim.node, plan.assignments[0].member), []).append(victim.owner.id)
    return victims
