"""When each node will have room, as its work ends."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from apportion.allocator.core.sharing.amounts import Amounts, copies
from apportion.allocator.core.sharing.backoff import FIRST_PATIENCE, Patience
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.nominations import Place
from apportion.allocator.core.sharing.protocols import Claimant, Work
from apportion.allocator.core.sharing.rescinding import stale_at
from apportion.proto.durations import to_nanos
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


class Forecast:
    """Reads the nodes' futures from the work on them and the nominations that are ahead."""

    def __init__(self, handle: Handle) -> None:
        self._allocator, self._nodes, self._nominations = handle.allocator, handle.nodes, handle.nominations
        self._shares, self._effort = handle.shares, handle.effort
        self._interval = to_nanos(handle.allocator.rules.allocation_interval)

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
        self._effort.visits += 1 + len(leaving)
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
        return (_KNOWN, max(now, stale_at(work.offer, self._interval))) if work.offer else (_ABOVE_SHARE, 0)
