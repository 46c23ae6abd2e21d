"""Finding an unbound volume for a claim."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from apportion.allocator.placement.state.columns import Ints
from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.state.selectors import matches
from apportion.proto.messages.pods import AccessMode, Claim, NodeTerm, Requirement, Selector, Volume

_ANY_NODE = (Requirement("", "DoesNotExist"),)


def usable_from(volume: Volume) -> tuple[NodeTerm, ...]:
    """As in Kubernetes, a volume's terms are matched against a node's labels and not its name."""
    terms = volume.node_affinity or (NodeTerm(_ANY_NODE),)
    return tuple([NodeTerm(term.labels or _ANY_NODE) if term.fields else term for term in terms])


class Need(NamedTuple):
    """All that a claim asks of a volume, but for its size."""

    storage_class: str
    access_modes: tuple[AccessMode, ...]
    block: bool
    selector: Selector

    @staticmethod
    def of(claim: Claim) -> "Need":
        return Need(claim.storage_class or "", claim.access_modes, claim.block, claim.selector)

    def met_by(self, volume: Volume) -> bool:
        return (
            volume.available
            and not volume.claim
            and volume.storage_class == self.storage_class
            and volume.block == self.block
            and set(self.access_modes).issubset(volume.access_modes)
            and matches(self.selector, volume.labels)
        )


class _Pile(NamedTuple):
    """Volumes that the same nodes can use."""

    rows: list[int]
    volumes: list[tuple[int, str]]
    """Sizes and names, ascending."""


class Shelf:
    """The unbound volumes that meet one need."""

    def __init__(self, nodes: Nodes, need: Need, volumes: Iterable[Volume]) -> None:
        self.need = need
        self.largest: Ints = np.full(len(nodes.by_row), -1, np.int64)
        """The size of the largest that each node can use."""
        self._nodes = nodes
        self._piles: dict[tuple[NodeTerm, ...], _Pile] = {}
        self._piles_by_row: defaultdict[int, list[_Pile]] = defaultdict(list)
        for volume in filter(need.met_by, volumes):
            self._pile(volume).volumes.append((volume.size, volume.name))
        for pile in self._piles.values():
            pile.volumes.sort()
        self._measure(self._piles_by_row)

    def add(self, volume: Volume) -> None:
        pile = self._pile(volume)
        insort(pile.volumes, (volume.size, volume.name))
        if len(pile.volumes) == 1 or pile.volumes[-2][0] < volume.size:
            self._measure(pile.rows)

    def remove(self, volume: Volume) -> None:
        pile = self._pile(volume)
        del pile.volumes[bisect_left(pile.volumes, (volume.size, volume.name))]
        if not pile.volumes or pile.volumes[-1][0] < volume.size:
            self._measure(pile.rows)

    def smallest(self, size: int, row: int, taken: Collection[str]) -> str | None:
        """The smallest that is large enough, can be used from the row, and is not among `taken`."""
        found = []
        for pile in self._piles_by_row.get(row, ()):
            first = bisect_left(pile.volumes, (size, ""))
            found += [each for each in pile.volumes[first : first + len(taken) + 1] if each[1] not in taken]
        return min(found)[1] if found else None

    def _pile(self, volume: Volume) -> _Pile:
        pile = self._piles.get(volume.node_affinity)
        if pile is None:
            rows = self._nodes.labels.rows_matching(usable_from(volume))
            pile = self._piles[volume.node_affinity] = _Pile(rows, [])
            for row in rows:
                self._piles_by_row[row].append(pile)
        return pile

    def _measure(self, rows: Iterable[int]) -> None:
        for row in rows:
            largest = -1
            for _, volumes in self._piles_by_row[row]:
                if volumes and volumes[-1][0] > largest:
                    largest = volumes[-1][0]
            self.largest[row] = largest
