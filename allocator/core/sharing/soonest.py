"""Where a pod or a gang could start soonest."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from apportion.allocator.core.sharing.amounts import Amounts, multiplied
from apportion.allocator.core.sharing.forecast import Opening
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.protocols import Placer, Plan
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import Quantities, add_into


class Found(NamedTuple):
    """Room that will be enough, with the placer's plan in a view of the future if it was asked."""

    room: dict[str, Quantities]
    start: int | None
    plan: Plan = None
    view: Any = None


def room_in(plan: Plan) -> dict[str, Quantities]:
    room: dict[str, Quantities] = {}
    for assignment in plan.assignments:
        add_into(room.setdefault(assignment.node, {}), assignment.shape.requests)
    return room


def sample(nodes: Sequence[str], size: int, seed: int) -> Sequence[str]:
    """A run of neighbours, which bounds a search of a large cluster. Seeds spread over all of it."""
    if len(nodes) <= size:
        return nodes
    start = seed * 2_654_435_761 % len(nodes)
    return [*nodes[start : start + size], *nodes[: max(0, start + size - len(nodes))]]


class Soonest:
    """Chooses among openings, and shows the placer the nodes as they will be."""

    def __init__(self, handle: Handle) -> None:
        self._nodes, self._effort = handle.nodes, handle.effort

    def find(
        self,
        openings: list[Opening],
        members: int,
        plan: Callable[[Placer, list[str]], Plan | None] | None,
        size: Amounts,
    ) -> Found | None:
        """Take ever more openings until they hold a `plan` or, without that, enough of the `size`."""
        reached: dict[str, Opening] = {}
        shown: dict[str, int] = {}
        view, enough, room, stride = None, 0, 0, 1
        for index, opening in enumerate(openings):
            earlier = reached.pop(opening.node, None)
            room += opening.copies - (earlier.copies if earlier else 0)
            reached[opening.node] = opening
            last = index + 1 == len(openings)
            tied = not last and opening.start is not None and openings[index + 1].when == opening.when
            if room < members or tied or (index < enough and not last):
                continue
            # Of the nodes that are free by a known start, those that come free last leave the most open now.
            order = list(reached.values())[:: -1 if members > 1 and opening.start is not None else 1]
            if plan is None:
                return _found(_filled(order, members, size), reached)
            view = view or self._nodes.overlay()
            for some in _fewest_then_all(order, members):
                for each in some:
                    self._show(view, each, shown)
                if found := plan(view, [each.node for each in some]):
                    return _found(room_in(found), reached)._replace(plan=found, view=view)
            enough, stride = index + stride, stride * 2
        return None

    def _show(self, view: Placer, opening: Opening, shown: dict[str, int]) -> None:
        """Make a node of the overlay as it will be. `shown` counts the work that has left each already."""
        free = self._nodes.free(opening.node)
        for work in opening.gone[shown.get(opening.node, 0) :]:
            self._effort.visits += 4
            if work.binding:
                view.release(work.binding)
        for work in opening.gone:
            if work.resources.others:
                free += work.resources
        shown[opening.node] = len(opening.gone)
        room = {name: units for name, units in opening.room.items() if units > 0}
        view.set_free(opening.node, Resources(room, free.others))


def _found(room: dict[str, Quantities], reached: dict[str, Opening]) -> Found:
    starts = [start for node in room if (start := reached[node].start) is not None]
    return Found(room, max(starts) if len(starts) == len(room) else None)


def _filled(openings: list[Opening], members: int, size: Amounts) -> dict[str, Quantities]:
    room = {}
    for opening in openings:
        if taken := min(members, opening.copies):
            room[opening.node] = multiplied(size, taken)
            members -= taken
    return room


def _fewest_then_all(openings: list[Opening], members: int) -> Iterator[list[Opening]]:
    for index, opening in enumerate(openings[:-1]):
        members -= opening.copies
        if members <= 0:
            yield openings[: index + 1]
            break
    yield openings
