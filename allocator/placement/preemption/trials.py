"""Trying whether some assignments still hold as victims are taken away and put back."""

from collections.abc import Callable, Sequence
from typing import Protocol

from apportion.allocator.placement.bindings import Assignment, Binding
from apportion.allocator.placement.effort import Effort
from apportion.allocator.placement.events import ClusterEvents
from apportion.allocator.placement.preemption.cost import Cost, importance
from apportion.allocator.placement.preemption.rules import Rules
from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.terms import Traits
from apportion.allocator.placement.view import View
from apportion.proto.resources.amounts import DEVICE

_POD = ""
"""One pod is an amount like the others, under a name that no resource has."""
_STEPS_PER_MOVE = 6

Victims = tuple[Cost, list[Binding]]


class Trial(Protocol):
    def take(self, victims: Sequence[Binding]) -> None: ...
    def holds(self) -> bool: ...
    def spare(self, victims: Sequence[Binding]) -> bool:
        """Put them back if the assignments still hold then."""

    def close(self) -> None: ...


def fewest(trial: Trial, order: list[Binding], rules: Rules, rival: Cost | None = None) -> Victims | None:
    """With all of `order` taken, spare each that can be spared. None if they clearly lose to the `rival`."""
    victims = needed = [each for each in order if not trial.spare((each,))]
    protected = rules.violating(sorted(order, key=importance, reverse=True))
    if needed and (cost := rules.cost(needed)).victims > len(needed):
        if rival and rival <= cost:
            return None
        # The rest of a gang goes too, which may save others.
        units, taken = rules.units(needed), set(needed)
        trial.take([each for unit in units for each in unit if each not in taken])
        victims = [each for unit in units if not trial.spare(unit) for each in unit]
        protected = rules.violating(victims)
    if not victims:
        return None
    return Cost.of(victims, len(protected.intersection(victims))), sorted(
        victims, key=importance, reverse=True
    )


def trial_of(
    view: View, overlay: Callable[[], View], assignments: Sequence[Assignment], effort: Effort
) -> Trial:
    """`Sums` wherever that cannot be wrong."""
    for shape, name in {(each.shape, each.node) for each in assignments}:
        shared_gpus = shape.gpus and any(
            0 < each.shape.gpus < DEVICE for each in view.nodes.named(name).bindings
        )
        if shared_gpus or not view.search(shape).by_sums_alone():
            return Filtered(overlay(), assignments, effort)
    return Sums(view.nodes, assignments, effort)


class Sums:
    """Goes by amounts alone, and is many times faster than `Filtered`."""

    def __init__(self, nodes: Nodes, assignments: Sequence[Assignment], effort: Effort) -> None:
        self._effort = effort
        self._left: dict[int, dict[str, int]] = {}
        """By row: what would be left, of the resources that are asked for there."""
        for _, shape, name, _ in assignments:
            node = nodes.named(name)
            left = self._left.setdefault(node.row, {_POD: node.pod_room})
            left[_POD] -= 1
            for resource, units in shape.requests.items():
                left[resource] = left.get(resource, node.free.get(resource, 0)) - units

    def take(self, victims: Sequence[Binding], sign: int = 1) -> None:
        self._effort.spend(len(victims))
        for victim in victims:
            if left := self._left.get(victim.row):
                left[_POD] += sign
                for resource, units in victim.shape.requests.items():
                    if resource in left:
                        left[resource] += sign * units

    def holds(self) -> bool:
        return all(min(left.values()) >= 0 for left in self._left.values())

    def spare(self, victims: Sequence[Binding]) -> bool:
        self.take(victims, -1)
        for victim in victims:
            if (left := self._left.get(victim.row)) and min(left.values()) < 0:
                self.take(victims)
                return False
        return True

    def close(self) -> None:
        pass


class Filtered:
    """Moves pods in an overlay, and asks every filter. `close` leaves the overlay as it was."""

    def __init__(self, overlay: View, assignments: Sequence[Assignment], effort: Effort) -> None:
        self._view, self._assignments, self._effort = overlay, assignments, effort
        self._taken: dict[Binding, Traits] = {}
        self._members: dict[int, Binding] = {}
        """By the assignment's index."""

    def take(self, victims: Sequence[Binding]) -> None:
        self._effort.spend(_STEPS_PER_MOVE * len(victims))
        self._taken |= {victim: self._view.state.vacate(victim) for victim in victims}

    def holds(self) -> bool:
        return self._replay(range(len(self._assignments)))

    def spare(self, victims: Sequence[Binding]) -> bool:
        concerned = self._concerned(victims)
        self._put_back(victims)
        if self._replay(concerned):
            return True
        self.take(victims)
        self._replay(concerned)
        return False

    def close(self) -> None:
        self._lift(list(self._members))
        self._put_back(list(self._taken))

    def _concerned(self, victims: Sequence[Binding]) -> Sequence[int]:
        """The members on the victims' nodes, or all if a filter minds the victims from afar."""
        everyone = range(len(self._assignments))
        if len(everyone) == 1:
            return everyone
        traits = {self._taken[each] for each in victims}
        events = ClusterEvents(left=traits, storage_changed=any(each.shape.claims for each in victims))
        self._effort.spend(len(everyone))
        for shape in {each.shape for each in self._assignments}:
            if any(each.eased(shape, events) for each in self._view.search(shape).stage.filters):
                return everyone
        nodes = {each.node for each in victims}
        return [index for index in everyone if self._assignments[index].node in nodes]

    def _put_back(self, victims: Sequence[Binding]) -> None:
        self._effort.spend(_STEPS_PER_MOVE * len(victims))
        for victim in victims:
            self._view.state.occupy(victim, self._taken.pop(victim))

    def _lift(self, members: Sequence[int]) -> None:
        for index in reversed(members):
            if binding := self._members.pop(index, None):
                self._view.unbind(binding)

    def _replay(self, members: Sequence[int]) -> bool:
        view = self._view
        self._lift(members)
        self._effort.spend(5 * _STEPS_PER_MOVE * len(members))
        for index in members:
            shape, node = self._assignments[index].shape, view.nodes.named(self._assignments[index].node)
            if not view.search(shape).allows(node.row):
                return False
            if len(self._assignments) > 1:
                self._members[index] = view.bind(shape, node)
        return True
