"""The interface behind every filter and score, built in or a user's own."""

from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, Literal

from apportion.allocator.placement.news import News
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state import State
from apportion.allocator.placement.state.columns import Rows
from apportion.allocator.placement.state.node import Node

Verdicts = Iterable[tuple[str, Any]]
"""Pairs of a reason for refusal and, for each row or for all, whether the node is clear of it."""


class Piece:
    """A placer makes one of each, when a pod first needs it. It may keep state."""

    name: ClassVar[str]
    """In explanations. The default is the class's own."""
    reads: ClassVar[Literal["spec", "load", "cluster"]] = "load"
    """What its answer for a node depends on, which says how long the answer is kept.

    `spec`: nodes' labels, taints and capacity. `load`: also what is in use on that one node.
    `cluster`: anything, so it is asked at every search.
    """
    elementwise: ClassVar[bool] = False
    """Whether `rows` may also be a slice or one row, which is faster. Arithmetic on columns allows it."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def __init__(self, state: State) -> None:
        self.state = state
        self.nodes = state.nodes

    def key(self, pod: Shape) -> Hashable | None:
        """All that it reads of the pod, so that pods share answers. None if it does not apply to the pod."""
        return pod


class Filter(Piece):
    def check(self, pod: Shape, rows: Rows) -> Verdicts:
        raise NotImplementedError

    def objection(self, pod: Shape, node: Node) -> str | None:
        """For a `cluster` filter: a last test, too slow for columns, of a node about to be chosen."""
        return None

    def eased(self, pod: Shape, news: News) -> bool:
        """For a `cluster` filter: whether pods coming and going, or storage, may have let this pod in."""
        return True


class Score(Piece):
    def score(self, pod: Shape, rows: Rows) -> Any:
        """From 0 to 100 for each row; higher is better. An elementwise one may be asked about full nodes."""
        raise NotImplementedError

    def device(self, pod: Shape, node: Node) -> int | None:
        """The GPU for a pod that wants part of one, or None to take the fullest that has room."""
        return None

    def submitted(self, pod: Shape, count: int) -> None:
        """Told of all pods, under any policy. If that changes its scores, it calls `nodes.change_all()`."""
