"""When each node will have room, as its work ends."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from apportion.allocator.core.sharing.amounts import Amounts, copies
from apportion.allocator.core.sharing.backoff import FIRST_PATIENCE, Patience
from apportion.allocator.core.sharing.handle import Handle
from apportion.allocator.core.sharing.nominations import Place
from apportion.allocator.core.sharing.protocols import Claimant, Work
from apportion.allocator.core.sharing.stale_offers import stale_at
from apportion.proto.durations import to_nanos
from apportion.proto.resources.amounts import Quantities, add_into

# What stands in the way, from best to worst: work whose end is known, work of a role above its share, other
# work, and a nomination whose end is not known.
_KNOWN, _ABOVE_SHARE, _OTHER, _NOMINATED = range(4)
_WHEN = attrgetter("when")

Departures = dict[tuple[int, int], list[tuple[Amounts, Work | None]]]
"""By kind and end: the amounts that come free, each with its work unless it is a nomination's."""


class Opening(Struct, frozen=True):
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
        self._now = 0
        self._interval = to_nanos(handle.allocator.rules.allocation_interval)

    def openings(
        self, nodes: Iterable[str], size: Amounts | None, most: int, place: Place, past: Patience
    ) -> list[Opening]:
        """Those that hold at least one of the size, or with None the whole node, best first."""
        self._now = self._allocator.now
        above: dict[Claimant, bool] = {}
        found: list[Opening] = []
        for node in nodes:
            # On a node that it avoids, only known ends count.
            worst = _KNOWN if past.avoids(node, self._nodes.work(node)) else _NOMINATED
            room, departures = self._future(node, place, above, worst)
            wanted = self._allocator.total_of(node).plain if size is None else size
            found += self._openings_on(node, wanted, most, room, departures)
        found.sort(key=_WHEN)
        return found

    def _future(
        self, node: str, place: Place, above: dict[Claimant, bool], worst: int
    ) -> tuple[Quantities, Departures]:
        """The room that is left by the nominations ahead of a place, and what will add to it."""
        room = dict(self._nodes.free(node).plain)
        departures: Departures = {}
        works, visits = self._nodes.work(node), 1
        for work in works:
            end = self._end_of(work, above)
            if end[0] <= worst:
                departures.setdefault(end, []).append((work.resources.plain, work))
        for ahead in self._nominations.on.get(node, ()):
            if ahead.place < place:
                visits += 1
                add_into(room, ahead.room[node], -1)
                ends_at = ahead.ends_at
                end = (_NOMINATED, 0) if ends_at is None else (_KNOWN, max(self._now, ends_at))
                if end[0] <= worst:
                    departures.setdefault(end, []).append((ahead.room[node], None))
        self._effort.visits += visits + len(works)
        return room, departures

    def _openings_on(
        self, node: str, size: Amounts, most: int, at_first: Quantities, departures: Departures
    ) -> list[Opening]:
        found: list[Opening] = []
        gone: list[Work] = []
        room = dict(at_first)
        if fitting := copies(size, room, most):
            found.append(Opening((_KNOWN, self._now), node, fitting, at_first, []))
        for kind, end in sorted(departures):
            for amounts, work in departures[kind, end]:
                add_into(room, amounts)
                if work is not None:
                    gone.append(work)
            if fitting := copies(size, room, most):
                when = end if kind == _KNOWN else _part_to_drain(size, fitting, at_first)
                found.append(Opening((kind, when), node, fitting, dict(room), list(gone)))
        return found

    def _end_of(self, work: Work, above: dict[Claimant, bool]) -> tuple[int, int]:
        now, ends_at, claimant = self._now, work.ends_at, work.claimant
        if ends_at is not None and ends_at > now - FIRST_PATIENCE:
            return _KNOWN, max(now, ends_at)
        if claimant not in above:
            above[claimant] = self._shares.is_above(claimant)
        if not above[claimant]:
            return _OTHER, 0
        if work.offer is None:
            return _ABOVE_SHARE, 0
        return _KNOWN, max(now, stale_at(to_nanos(work.offer.made_at), self._interval))


def _part_to_drain(size: Amounts, count: int, free: Amounts) -> float:
    """Of the resource that lacks most."""
    return max([1 - free.get(name, 0) / (units * count) for name, units in size.items()], default=0)
