"""Choosing victims for one pod or for a gang, within a bound on the work."""

from apportion.allocator.placement.bindings import Plan
from apportion.allocator.placement.effort import Effort
from apportion.allocator.placement.gangs.members import Gang
from apportion.allocator.placement.preemption.cost import Choice
from apportion.allocator.placement.preemption.gang import GangPreemption
from apportion.allocator.placement.preemption.rules import Rules
from apportion.allocator.placement.preemption.single import SinglePreemption
from apportion.allocator.placement.view import View

_STEPS = 100_000
_STEPS_PER_MEMBER = 300


def plan_preemption(view: View, gang: Gang, rules: Rules) -> Plan | None:
    """A large running gang may be on most nodes, and hide cheaper victims. So first try to do without it."""
    first = _choose(view, gang, rules, large_gangs=False)
    spared = [each.cost.top_priority for each in rules.spared_gangs]
    if spared and (first is None or first.cost.violations or min(spared) < first.cost.top_priority):
        second = _choose(view, gang, rules, large_gangs=True)
        if first is None or (second and second.cost < first.cost):
            first = second
    return first and first.plan


def _choose(view: View, gang: Gang, rules: Rules, large_gangs: bool) -> Choice | None:
    rules.begin(Effort(_STEPS + _STEPS_PER_MEMBER * gang.minimum), large_gangs)
    if len(gang.shapes) == 1 and not gang.topology:
        return SinglePreemption(view, gang.shapes[0], rules).choose(gang.bias_for(0, view.nodes))
    return GangPreemption(view, gang, rules).choose()
