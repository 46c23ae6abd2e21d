"""The shadow mode's record: where another scheduler chose otherwise than Apportion would have."""

from collections import deque
from typing import Any, Protocol

from apportion.allocator.core import Allocator
from apportion.proto.messages.external import CompareChoice, ShadowDifference, ShadowReport
from apportion.proto.messages.pods import Pod, PodExplanation
from apportion.proto.names import check_role

_DIFFERENCES_KEPT = 1000


class Judge(Protocol):
    """The part of a placer that is asked."""

    def shape(self, pod: Pod) -> Any: ...
    def best(self, shape: Any) -> str | None: ...
    def why_not(self, shape: Any, node: str) -> str: ...
    def explain(self, shape: Any) -> PodExplanation: ...


class Shadow:
    def __init__(self) -> None:
        self._compared = self._differed = 0
        self._differences: deque[ShadowDifference] = deque(maxlen=_DIFFERENCES_KEPT)

    def compare(
        self, choice: CompareChoice, placer: Judge, allocator: Allocator, now: float
    ) -> ShadowDifference | None:
        """The placer must be up to date, and know the node."""
        check_role(choice.role)
        ours, reason = _own_choice(choice, placer, allocator)
        self._compared += 1
        if ours == choice.node:
            return None
        self._differed += 1
        self._differences.appendleft(
            ShadowDifference(choice.pod.id, choice.role, now, choice.node, ours, reason)
        )
        return self._differences[0]

    def report(self) -> ShadowReport:
        return ShadowReport(self._compared, self._differed, list(self._differences))


def _own_choice(choice: CompareChoice, placer: Judge, allocator: Allocator) -> tuple[str, str]:
    """Our node, which is theirs if that is among the best, and why. No node means that it would wait."""
    shape = placer.shape(choice.pod)
    if limits := allocator.binding_limits(choice.role, choice.pod.resources.plain):
        return "", limits[0].text
    if (best := placer.best(shape)) is None:
        return "", placer.explain(shape).message
    if not choice.node:
        return best, f"it fits on {best}"
    objection = placer.why_not(shape, choice.node)
    return (best, f"{choice.node}: {objection}") if objection else (choice.node, "")
