"""Where a pod, a gang or a framework's task could start soonest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from apportion.allocator.core import Allocator
from apportion.allocator.core.sharing.amounts import Amounts, copies, multiplied
from apportion.allocator.core.sharing.backoff import FIRST_PATIENCE, Effort, Patience
from apportion.allocator.core.sharing.nodes import Nodes
from apportion.allocator.core.sharing.nominations import Nominations, Place
from apportion.allocator.core.sharing.protocols import Claimant, Placer, Plan, Work
from apportion.allocator.core.sharing.shares import Shares
from apportion.proto.durations import to_nanos
from apportion.proto.messages.offers import Offer
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import Quantities, add_into

# What stands in the way, from best to worst: work whose end is known, work of a role above its share, other
# work, and a nomination whose end is not known.
_KNOWN, _ABOVE_SHARE, _OTHER, _NOMINATED = range(4)


class Opening(NamedTuple):
    """A node as it will be once some more of its work has gone."""

    when: tuple[int, float]
    """The kind of work, and its end or else the part of the room that has yet to drain."""
    node: str
    copies: int
    room: Quantities
    gone: list[Work]
    """All that has gone since now."""

    @property
    def start(self) -> int | None:
        return int(self.when[1]) if self.when[0] == _KNOWN else None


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


class Forecast:
    """Reads the nodes' futures from the work on them and the nominations that are ahead."""

    def __init__(
        self,
        allocator: Allocator,
        placer: Placer,
        nodes: Nodes,
        nominations: Nominations,
        shares: Shares,
        effort: Effort,
    ) -> None:
        self.effort = effort
        self._allocator, self._placer, self._nodes = allocator, placer, nodes
        self._nominations, self._shares = nominations, shares
        self.interval = to_nanos(allocator.rules.allocation_interval)

    def stale_at(self, offer: Offer) -> int:
        """When it will be older than one interval. The margin covers rounding in its time."""
        return to_nanos(offer.made_at) + self.interval + 1000

    def openings(
        self, nodes: Iterable[str], size_on: Callable[[str], Amounts], most: int, place: Place, past: Patience
    ) -> list[Opening]:
        """Those that hold at least one of the size, best first."""
        above: dict[Claimant, bool] = {}
        found = [
            opening
            for node in nodes
            for opening in self._openings_on(node, size_on(node), most, place, above)
            if opening.start is not None or not past.avoids(node, self._nodes.work(node))
        ]
        return sorted(found, key=itemgetter(0))

    def soonest(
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
            view = view or self._placer.overlay()
            for some in _fewest_then_all(order, members):
                for each in some:
                    self._show(view, each, shown)
                if found := plan(view, [each.node for each in some]):
                    return _found(room_in(found), reached)._replace(plan=found, view=view)
            enough, stride = index + stride, stride * 2
        return None

    def _openings_on(
        self, node: str, size: Amounts, most: int, place: Place, above: dict[Claimant, bool]
    ) -> Iterator[Opening]:
        now, room = self._allocator.now, dict(self._nodes.free(node).plain)
        leaving: list[tuple[tuple[int, int], Amounts, Work | None]] = [
            (self._end_of(work, above), work.resources.plain, work) for work in self._nodes.work(node)
        ]
        for ahead in self._nominations.on.get(node, ()):
            if ahead.place < place:
                add_into(room, ahead.room[node], -1)
                end = (_NOMINATED, 0) if ahead.ends_at is None else (_KNOWN, max(now, ahead.ends_at))
                leaving.append((end, ahead.room[node], None))
        self.effort.visits += 1 + len(leaving)
        at_first, gone = dict(room), list[Work]()
        if fitting := copies(size, room, most):
            yield Opening((_KNOWN, now), node, fitting, at_first, [])
        for (kind, end), together in groupby(sorted(leaving, key=itemgetter(0)), key=itemgetter(0)):
            for _, amounts, work in together:
                add_into(room, amounts)
                gone += [work] if work else []
            if fitting := copies(size, room, most):
                drain = (1 - at_first.get(name, 0) / (units * fitting) for name, units in size.items())
                when = end if kind == _KNOWN else max(drain, default=0)
                yield Opening((kind, when), node, fitting, dict(room), list(gone))

    def _end_of(self, work: Work, above: dict[Claimant, bool]) -> tuple[int, int]:
        now = self._allocator.now
        if work.ends_at is not None and work.ends_at > now - FIRST_PATIENCE:
            return _KNOWN, max(now, work.ends_at)
        if work.claimant not in above:
            above[work.claimant] = self._shares.is_above(work.claimant)
        if not above[work.claimant]:
            return _OTHER, 0
        return (_KNOWN, max(now, self.stale_at(work.offer))) if work.offer else (_ABOVE_SHARE, 0)

    def _show(self, view: Placer, opening: Opening, shown: dict[str, int]) -> None:
        """Make a node of the overlay as it will be. `shown` counts the work that has left each already."""
        free = self._nodes.free(opening.node)
        for work in opening.gone[shown.get(opening.node, 0) :]:
            self.effort.visits += 4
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
