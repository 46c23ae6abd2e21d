"""What some victims cost, in the order in which kube-scheduler compares nodes."""

from collections.abc import Sequence
from typing import NamedTuple

from apportion.allocator.placement.bindings import Binding, Plan

_PRIORITY_OFFSET = 2**31


class Cost(NamedTuple):
    violations: int
    top_priority: int
    priorities: int
    """Their sum, with each raised so that none is negative."""
    victims: int
    youth: float
    """The negated start of the earliest victim that has the top priority."""

    @staticmethod
    def of(victims: Sequence[Binding], violations: int) -> "Cost":
        top, youth = max(map(importance, victims))
        raised = sum([each.priority + _PRIORITY_OFFSET for each in victims])
        return Cost(violations, top, raised, len(victims), youth)

    @staticmethod
    def at_least(count: int, priority: int, youth: float) -> "Cost":
        """Of that many victims, if the weakest has this importance."""
        return Cost(0, priority, count * (priority + _PRIORITY_OFFSET), count, youth)

    @staticmethod
    def total(parts: Sequence["Cost"]) -> "Cost":
        violations, _, raised, victims, _ = map(sum, zip(*parts, strict=True))
        top, youth = max([(part.top_priority, part.youth) for part in parts])
        return Cost(violations, top, raised, victims, youth)


class Choice(NamedTuple):
    cost: Cost
    plan: Plan


def importance(binding: Binding) -> tuple[int, float]:
    return binding.priority, -binding.started
