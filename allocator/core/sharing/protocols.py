"""What sharing needs of placement and of the master, neither of which it may import."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from apportion.allocator.core.sharing.amounts import Amounts
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.pod_specs import Pod
from apportion.proto.resources import Resources

Shape = Any
"""The placer's hashable handle for pods that are placed alike. It has `requests`."""
Binding = Any
"""The placer's record of a pod on a node. It has `node`, `gpus`, `shape`, `started` and `owner`."""
Plan = Any
"""The placer's answer. It has `assignments`, each with `member`, `shape` and `node`, and `victims`."""
Vetoes = Mapping[int, Collection[str]]
"""The nodes to avoid, by the index of a member."""


class Claimant(NamedTuple):
    """A framework in a role, or a role's queue of pods."""

    role: str
    name: str = PODS


class Work(Struct, frozen=True, eq=False):
    """A pod, a task or an offer on a node."""

    key: Hashable
    claimant: Claimant
    resources: Resources
    ends_at: int | None = None
    binding: Binding | None = None
    """Of a pod."""
    offer: Offer | None = None


class QueueingHints(Protocol):
    """Which waiting pods the latest changes could help."""

    def has_total_room_for(self, amounts: Amounts) -> bool: ...
    def could_help(self, shape: Shape) -> bool: ...
    def refresh(self) -> None: ...


class Placer(Protocol):
    """Answers questions about the nodes. An overlay is a private copy, for asking "what if?"."""

    def overlay(self) -> "Placer": ...
    def set_free(self, name: str, free: Resources) -> None: ...
    def add_free(self, name: str, amounts: Amounts) -> None: ...
    def lending(self, room: Mapping[str, Amounts]) -> AbstractContextManager[None]: ...
    def release(self, binding: Binding) -> None: ...

    def commit(self, plan: Plan, started: float) -> list[Binding]: ...
    def place_many(self, shape: Shape, count: int, started: float) -> list[Binding]: ...

    def shape(self, pod: Pod) -> Shape: ...
    def hosts(self, shape: Shape) -> Sequence[str]: ...
    def room(self, shape: Shape) -> Mapping[str, int]: ...
    def ranked(self, shape: Shape) -> list[str]: ...
    def nodes_beside(self, node: str, label: str) -> Sequence[str]: ...
    def has_total_room_for(self, amounts: Amounts) -> bool: ...
    def withheld(self, node: str) -> Resources: ...
    def queueing_hints(self) -> QueueingHints | None: ...
    def depends_on_others(self, shape: Shape) -> bool: ...

    def could_fit(self, shapes: Sequence[Shape], minimum: int | None = ..., topology: str = ...) -> bool: ...
    def plan(
        self,
        shapes: Sequence[Shape],
        minimum: int | None = ...,
        topology: str = ...,
        nodes: Sequence[str] | None = ...,
        vetoes: Vetoes | None = ...,
    ) -> Plan | None: ...
    def preempt(
        self,
        shapes: Sequence[Shape],
        minimum: int | None = ...,
        topology: str = ...,
        *,
        may_evict: Callable[[Binding], bool] | None = ...,
        acceptable: Callable[[Sequence[Binding]], bool] | None = ...,
        gang_of: Callable[[Binding], tuple[Sequence[Binding], int] | None] | None = ...,
        nodes: Sequence[str] | None = ...,
        vetoes: Vetoes | None = ...,
        waiting: Iterable[tuple[Shape, int]] = ...,
    ) -> Plan | None: ...


class Host(Protocol):
    """Knows what runs, and carries out the decisions. A `unit` is one that it put in a queue."""

    limits_pods: bool
    """Whether any node has had a limit on its number of pods."""

    @property
    def leaving(self) -> Mapping[str, Amounts]:
        """By role, what is held by pods that have been told to stop."""

    @property
    def stopping_on(self) -> Collection[str]:
        """The nodes that have such pods."""

    @property
    def priorities(self) -> Mapping[str, Collection[int]]:
        """By role, those of the pods that could be evicted."""

    def work_on(self, node: str) -> list[Work]:
        """Its pods and tasks. A binding's `owner` has `role`, `priority` and `leaving`."""

    def gang_of(self, binding: Binding) -> tuple[Sequence[Binding], int] | None:
        """The members that run with it, and how few of them may."""

    def trespass(self, unit: Any) -> str:
        """Why it may not use its claims, if so."""

    def start(self, pods: list[Any], bindings: Sequence[Binding]) -> None:
        """Pods that the placer has just bound."""

    def commit(self, unit: Any, plan: Plan) -> None:
        """Bind and start the members in the plan. The books show all of them when it returns."""

    def evict(self, plan: Plan, unit: Any | None, taker: Claimant) -> int:
        """Returns when the victims will have gone."""

    def count(self, what: str) -> None: ...
    def rescind(self, offers: Sequence[Offer]) -> None: ...
    def report(self, unit: Any, problem: str) -> None: ...


class Predicates(Protocol):
    """Slow checks, which must have passed a plan before anything is done for it."""

    def vetoes(self, unit: Any) -> Vetoes: ...
    def approved(self, unit: Any) -> Collection[str]: ...
    def approve(self, unit: Any, plan: Plan, view: Placer) -> bool:
        """False means that they have been asked, and that the unit's queue waits for the answer."""
