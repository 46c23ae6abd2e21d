"""How many more copies of a pod fit, and what runs out first."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from apportion.allocator.placement.offline.snapshot import Track
from apportion.allocator.placement.placer import Placer
from apportion.allocator.placement.room import PLENTY
from apportion.allocator.placement.shapes import Shape
from apportion.proto import limits
from apportion.proto.messages.pod_specs import Claim, Pod, Storage
from apportion.proto.resources.amounts import DEVICE

# These kept a pod off a node from the start, so nothing ran out there.
_STATIC_CAUSES = ("inactive", "node_affinity", "taints")
_TOO_MANY_PODS = "too many pods"


class Capacity(NamedTuple):
    copies: int | None
    """None if there is no limit."""
    nodes: dict[str, int]
    """The copies on each node that takes any."""
    limits: dict[str, int]
    """The number of nodes that each reason stops, the most common first."""


def distinct_pods(pods: Sequence[Pod]) -> list[Pod]:
    """One for each pod template, however many replicas it has."""
    found: dict[object, Pod] = {}
    for pod in pods:
        like = (pod.namespace, pod.controller, pod.images, *pod.resources.plain.items())
        found.setdefault(like if pod.controller else pod.id, pod)
    return list(found.values())


def measure_capacity(
    placer: Placer, pod: Pod, template_claims: Mapping[str, Claim], track: Track
) -> Capacity:
    """Each copy gets its own of the `template_claims` that the pod uses. The placer is left as it is."""
    placer, shape = placer.overlay(), placer.shape(pod)
    room = placer.room(shape) if placer.best(shape) else {}
    if _adds_up(placer, shape):
        if PLENTY in room.values():
            return Capacity(None, {}, {})
        for node, copies in room.items():
            placer.add_free(node, {name: -copies * units for name, units in shape.requests.items()})
    else:
        turns = track(range(min(sum(room.values()), limits.PENDING_PODS)), "Counting")
        shapes, room = _copies(placer, pod, template_claims), Counter()
        for _ in turns:
            if (binding := placer.place(next(shapes))) is None:
                break
            room[binding.node] += 1
        shape = next(shapes)
    return Capacity(sum(room.values()), dict(room), _limits(placer, shape))


def _adds_up(placer: Placer, shape: Shape) -> bool:
    """Whether amounts alone decide, so that the copies can be counted without placing them."""
    own_filters = placer.policies[shape.policy].filters
    return not (
        placer.depends_on_others(shape) or shape.spec.host_ports or shape.gpus % DEVICE or own_filters
    )


def _copies(placer: Placer, pod: Pod, template_claims: Mapping[str, Claim]) -> Iterator[Shape]:
    own = {name: claim for name in pod.claims if (claim := template_claims.get(f"{pod.namespace}/{name}"))}
    shape = placer.shape(pod)
    for index in range(limits.PENDING_PODS + 2):
        if own and index:
            claims = {name: replace(claim, name=f"{name}-copy-{index}") for name, claim in own.items()}
            placer.add_storage(Storage(claims=tuple(claims.values())))
            names = tuple(claims[name].name if name in own else name for name in pod.claims)
            shape = placer.shape(replace(pod, claims=names))
        yield shape


def _limits(placer: Placer, shape: Shape) -> dict[str, int]:
    found = placer.explain(shape, listed=0)
    ran_out = [each for each in found.rejections if each.cause not in _STATIC_CAUSES]
    reasons = Counter({each.text: each.nodes for each in ran_out})
    # Counting takes amounts but no pod slots, so a node that still seems to fit has run out of those.
    reasons[_TOO_MANY_PODS] += found.feasible
    return dict((+reasons).most_common()) or {each.text: each.nodes for each in found.rejections}
