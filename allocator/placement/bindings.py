"""Pods on nodes: those that are there, and those that a plan would put there."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from apportion.allocator.placement.shapes import Shape
from apportion.proto.messages.pod_specs import Claim, Volume

Matches = Sequence[tuple[Claim, Volume | None]]
"""Claims as they were before binding, each with the volume that it takes, or None to have one made."""


class Binding:
    """A pod on a node."""

    __slots__ = ("gpus", "matches", "node", "owner", "priority", "row", "shape", "started")

    def __init__(
        self, shape: Shape, node: str, row: int, gpus: tuple[int, ...], started: float, owner: Any
    ) -> None:
        self.shape, self.node, self.row = shape, node, row
        self.priority = shape.spec.priority
        self.gpus = gpus
        """The indices of its devices."""
        self.started = started
        """On any clock. Of two victims with one priority, the younger goes first."""
        self.owner = owner
        """The caller's own record of the pod."""
        self.matches: Matches = ()

    @property
    def volumes(self) -> dict[str, str]:
        """The claims that were bound for it, each with its volume's name, or "" if one must be made."""
        return {claim.id: volume.name if volume else "" for claim, volume in self.matches}


class Assignment(NamedTuple):
    member: int
    """The pod's index among those that were asked about."""
    shape: Shape
    node: str
    gpus: tuple[int, ...] | None = None
    """None leaves the choice of devices until the plan is committed."""


class Plan(NamedTuple):
    """Where some pods would go, in the order in which to bind them, once the victims have gone."""

    assignments: Sequence[Assignment]
    victims: Sequence[Binding] = ()
