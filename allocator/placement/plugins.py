"""The interface behind every filter and score, built in or a user's own."""

from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, Literal, Self

from apportion.allocator.placement.events import ClusterEvents
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.cluster import State
from apportion.allocator.placement.state.columns import Rows
from apportion.allocator.placement.state.node import Node

Checks = Iterable[tuple[str, Any]]
"""Pairs of a reason for refusal and, for each row or for all, whether the node is clear of it."""


class Plugin:
    """A filter or a score. A placer makes one of each, when a pod first needs it. It may keep state."""

    name: ClassVar[str]
    """In explanations. The default is the class's own."""
    reads: ClassVar[Literal["spec", "load", "cluster"]] = "load"
    """What its answer for a node depends on, which says how long the answer is kept.

    `spec`: nodes' labels, taints and capacity. `load`: also what is in use on that one node.
    `cluster`: anything, so it is asked at every search.
    """
    elementwise: ClassVar[bool] = False
    """Whether `rows` may also be a slice or one row, which is faster. Arithmetic on columns allows it."""
    by_amounts: ClassVar[bool] = False
    """Whether it is elementwise and reads only `nodes.loads`, so that nodes which are alike share answers."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        cls.by_amounts = vars(cls).get("by_amounts", False)  # A subclass may read more.

    def __init__(self, state: State) -> None:
        self.state = state
        self.nodes = state.nodes

    def key(self, pod: Shape) -> Hashable | None:
        """All that it reads of the pod, so that pods share answers. None if it does not apply to the pod."""
        return pod

    def for_overlay(self, state: State) -> Self:
        """A shallow copy that reads an overlay. One that caches nodes' load must also copy its cache."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), state=state, nodes=state.nodes)
        return twin


class Filter(Plugin):
    """Says where a pod may go."""

    def check(self, pod: Shape, rows: Rows) -> Checks:
        raise NotImplementedError

    def objection(self, pod: Shape, node: Node) -> str | None:
        """For a `cluster` filter: a last test, too slow for columns, of a node about to be chosen."""
        return None

    def may_object(self, pod: Shape) -> bool:
        return type(self).objection is not Filter.objection

    def despite_pods(self, pod: Shape, rows: Rows) -> Checks:
        """For a `cluster` filter: the checks that no eviction would change, which speed preemption."""
        return ()

    def eased(self, pod: Shape, events: ClusterEvents) -> bool:
        """A `cluster` filter's queueing hint: whether these events may have let the pod in."""
        return self.key(pod) is not None


class Score(Plugin):
    """Ranks the nodes where a pod may go."""

    def score(self, pod: Shape, rows: Rows) -> Any:
        """From 0 to 100 for each row; higher is better. An elementwise one may be asked about full nodes."""
        raise NotImplementedError

    def neutral(self, pod: Shape) -> float | None:
        """What explanations show for every node when `key` is None. With None, they leave it out."""
        return None

    def device(self, pod: Shape, node: Node) -> int | None:
        """The GPU for a pod that wants part of one, or None to take the fullest that has room."""
        return None

    def submitted(self, pod: Shape, count: int) -> None:
        """Told of all pods, under any policy. If that changes its scores, it calls `nodes.change_all()`."""
