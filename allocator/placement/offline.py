"""Placing pods on a snapshot of a cluster, with no daemon."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from apportion.allocator.placement.placer import Placer
from apportion.allocator.placement.shapes import Shape
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube import Manifests
from apportion.proto.messages.pods import Pod, PodExplanation


class Outcome(NamedTuple):
    node: str | None
    feasible: list[str]
    """Best first. Empty unless asked for."""
    gpus: tuple[int, ...] = ()
    message: str = ""


def load_cluster(placer: Placer, cluster: Manifests) -> list[str]:
    """Returns warnings. Only pods that name a node are running; workloads and pending pods hold nothing."""
    for node in cluster.nodes:
        placer.add_node(node)
    placer.add_storage(cluster.storage, bind=False)
    warnings = []
    for pod in cluster.pods:
        if pod.replicas is not None or not pod.node:
            continue
        if pod.node in placer.state.nodes.by_name:
            shape = placer.shape(replace(pod, node="", policy=""))
            placer.submitted(shape)
            placer.bind(shape, pod.node, terminating=pod.id in cluster.terminating)
        else:
            warnings.append(f"pod {pod.id} is left out: its node, {pod.node}, is not in the cluster")
    return warnings


def place_pods(placer: Placer, pods: Sequence[Pod], each: bool, feasible: bool) -> dict[str, Outcome]:
    """By id, in the order given. They are placed by priority, then in that order; or `each` alone."""
    outcomes: dict[str, Outcome] = {}
    refusals: dict[Shape, str] = {}
    for unit in _units(placer, pods, each):
        outcomes.update(
            zip(unit, _place_unit(placer, list(unit.values()), each, feasible, refusals), strict=True)
        )
    return {pod_id: outcomes[pod_id] for pod in pods for pod_id in pod.ids()}


def explain_turn(placer: Placer, pods: Sequence[Pod], each: bool, name: str) -> PodExplanation:
    """Place those that go before a pod, and account for its own node or lack of one."""
    named = [pod_id for pod in pods for pod_id in pod.ids() if name in (pod_id, pod_id.partition("/")[2])]
    if len(named) != 1:
        problem = f"say which, as in {quote(named[0])}" if named else "there is no such pod to place"
        raise Refusal(f"--why {quote(name)}: {problem}", "unknown")
    units = iter(_units(placer, pods, each))
    while named[0] not in (unit := next(units)):
        if not each:
            placer.place_gang(list(unit.values()))
    bindings = placer.place_gang(list(unit.values()))
    found = placer.explain(unit[named[0]], bindings[list(unit).index(named[0])] if bindings else None)
    return replace(found, id=named[0], message=("" if bindings else _gang_note(len(unit))) + found.message)


def _units(placer: Placer, pods: Sequence[Pod], each: bool) -> list[dict[str, Shape]]:
    """Single pods and gangs, in the order of their turns."""
    shapes: dict[str, tuple[Pod, Shape]] = {}
    for template in pods:
        shape = placer.shape(template)
        for pod in template.copies():
            if pod.id in shapes:
                raise Refusal(f"pod {quote(pod.id)} is given twice")
            shapes[pod.id] = pod, shape
    units: dict[object, dict[str, Shape]] = {}
    for pod, shape in shapes.values():
        placer.submitted(shape)
        units.setdefault((pod.gang,) if pod.gang and not each else pod.id, {})[pod.id] = shape
    return sorted(units.values(), key=lambda unit: -max(shape.spec.priority for shape in unit.values()))


def _gang_note(size: int) -> str:
    return f"its gang of {size} does not fit as a whole; for this pod alone, " if size > 1 else ""


def _place_unit(
    placer: Placer, shapes: list[Shape], undo: bool, feasible: bool, refusals: dict[Shape, str]
) -> Iterator[Outcome]:
    """`refusals` keeps the explanations that still hold, as many replicas may share one."""
    fitting: list[list[str]] = [[] for _ in shapes]

    def choose(index: int) -> str | None:
        if feasible:
            fitting[index] = placer.ranked(shapes[index])
        return placer.best(shapes[index])

    bindings = placer.place_gang(shapes, choose)
    if bindings is not None:
        if undo:
            placer.undo(bindings)
        else:
            refusals.clear()
        yield from (
            Outcome(each.node, nodes, each.gpus) for each, nodes in zip(bindings, fitting, strict=True)
        )
        return
    gang = _gang_note(len(shapes))
    for shape in shapes:
        if shape not in refusals:
            refusals[shape] = placer.explain(shape).message
        yield Outcome(None, placer.ranked(shape) if feasible else [], (), gang + refusals[shape])
