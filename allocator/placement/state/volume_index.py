"""Finding an unbound volume for a claim."""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from apportion.allocator.placement.state.columns import Ints
from apportion.allocator.placement.state.nodes import Nodes
from apportion.proto.messages.pod_specs import AccessMode, Claim, NodeTerm, Requirement, Selector, Volume
from apportion.proto.selectors import matches

_ANY_NODE = (Requirement("", "DoesNotExist"),)


def usable_from(volume: Volume) -> tuple[NodeTerm, ...]:
    """As in Kubernetes, a volume's terms are matched against a node's labels and not its name."""
    terms = volume.node_affinity or (NodeTerm(_ANY_NODE),)
    for term in terms:
        if term.fields:
            return tuple([NodeTerm(each.labels or _ANY_NODE) if each.fields else each for each in terms])
    return terms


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
            and (
                self.access_modes == volume.access_modes or set(self.access_modes) <= set(volume.access_modes)
            )
            and (not self.selector or matches(self.selector, volume.labels))
        )


class _Bucket:
    """Volumes that the same nodes can use."""

    __slots__ = ("rows", "volumes")

    def __init__(self, rows: Sequence[int], volumes: list[tuple[int, str]]) -> None:
        self.rows = rows
        self.volumes = volumes
        """Sizes and names, ascending."""


class VolumeIndex:
    """The unbound volumes that meet one need."""

    def __init__(self, nodes: Nodes, need: Need, volumes: Iterable[Volume]) -> None:
        self.need = need
        self.largest: Ints = np.full(len(nodes.by_row), -1, np.int64)
        """The size of the largest that each node can use."""
        self._labels = nodes.labels
        self._buckets: list[_Bucket] = []
        self._numbers: dict[tuple[NodeTerm, ...], int] = {}
        self._buckets_by_row: dict[int, tuple[int, ...]] = {}
        for volume in filter(need.met_by, volumes):
            self._bucket(volume).volumes.append((volume.size, volume.name))
        for bucket in self._buckets:
            bucket.volumes.sort()
        self._measure(self._buckets_by_row)

    def copy(self) -> "VolumeIndex":
        twin = VolumeIndex.__new__(VolumeIndex)
        twin.need, twin.largest, twin._labels = self.need, self.largest.copy(), self._labels
        twin._buckets = [_Bucket(each.rows, each.volumes.copy()) for each in self._buckets]
        twin._numbers, twin._buckets_by_row = self._numbers.copy(), self._buckets_by_row.copy()
        return twin

    def add(self, volume: Volume) -> None:
        bucket = self._bucket(volume)
        insort(bucket.volumes, (volume.size, volume.name))
        if len(bucket.volumes) == 1 or bucket.volumes[-2][0] < volume.size:
            self._measure(bucket.rows)

    def remove(self, volume: Volume) -> None:
        bucket = self._bucket(volume)
        del bucket.volumes[bisect_left(bucket.volumes, (volume.size, volume.name))]
        if not bucket.volumes or bucket.volumes[-1][0] < volume.size:
            self._measure(bucket.rows)

    def smallest(self, size: int, row: int, taken: Collection[str]) -> str | None:
        """The smallest that is large enough, can be used from the row, and is not among `taken`."""
        found = []
        for number in self._buckets_by_row.get(row, ()):
            volumes = self._buckets[number].volumes
            first = bisect_left(volumes, (size, ""))
            found += [each for each in volumes[first : first + len(taken) + 1] if each[1] not in taken]
        return min(found)[1] if found else None

    def _bucket(self, volume: Volume) -> _Bucket:
        number = self._numbers.setdefault(volume.node_affinity, len(self._buckets))
        if number == len(self._buckets):
            rows = self._labels.rows_matching(usable_from(volume))
            self._buckets.append(_Bucket(rows, []))
            for row in rows:
                self._buckets_by_row[row] = (*self._buckets_by_row.get(row, ()), number)
        return self._buckets[number]

    def _measure(self, rows: Iterable[int]) -> None:
        for row in rows:
            largest = -1
            for number in self._buckets_by_row[row]:
                volumes = self._buckets[number].volumes
                if volumes and volumes[-1][0] > largest:
                    largest = volumes[-1][0]
            self.largest[row] = largest
