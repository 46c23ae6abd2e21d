"""Sets of integers kept as ranges, such as ports."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Self

from msgspec import Struct

from apportion.proto.errors import Refusal, quote

_LARGEST = 2**64 - 1


class Ranges(Struct, frozen=True, gc=False):
    """Behaves like a frozenset under `|`, `-`, `&` and `>=`."""

    edges: tuple[int, ...] = ()
    """Where membership flips, ascending: a number is inside if an odd count of edges is at or below it."""

    @classmethod
    def of(cls, pairs: Iterable[tuple[int, int]]) -> Self:
        """From inclusive (first, last) pairs, in any order."""
        edges: list[int] = []
        for first, last in sorted(pairs):
            if first < 0 or last > _LARGEST:
                raise Refusal(f"range {quote(first)}-{quote(last)} lies outside 0-{_LARGEST}")
            if first > last:
                raise Refusal(f"range {quote(first)}-{quote(last)} is reversed")
            if edges and first <= edges[-1]:
                edges[-1] = max(edges[-1], last + 1)
            else:
                edges += first, last + 1
        return cls(tuple(edges))

    def pairs(self) -> list[tuple[int, int]]:
        """Inclusive (first, last) pairs, ascending."""
        return [(start, stop - 1) for start, stop in self._spans()]

    def size(self) -> int:
        return sum(self.edges[1::2]) - sum(self.edges[::2])

    def __bool__(self) -> bool:
        return bool(self.edges)

    def __contains__(self, number: int) -> bool:
        return bisect_right(self.edges, number) % 2 == 1

    def __ge__(self, other: "Ranges") -> bool:
        edges = self.edges
        if edges == other.edges or not other.edges:
            return True
        index = bisect_right(edges, other.edges[0])
        if index % 2 == 1 and other.edges[-1] <= edges[index]:
            return True
        for start, stop in other._spans():
            index = bisect_right(edges, start)
            if index % 2 == 0 or edges[index] < stop:
                return False
        return True

    def __or__(self, other: "Ranges") -> "Ranges":
        fewer, more = (self, other) if len(self.edges) < len(other.edges) else (other, self)
        return more._painted(fewer, inside=True)

    def __sub__(self, other: "Ranges") -> "Ranges":
        return Ranges() if self.edges == other.edges else self._painted(other, inside=False)

    def __and__(self, other: "Ranges") -> "Ranges":
        return self - (self - other)

    def __str__(self) -> str:
        return "[" + ",".join([f"{start}-{stop - 1}" for start, stop in self._spans()]) + "]"

    def _spans(self) -> Iterable[tuple[int, int]]:
        return zip(self.edges[::2], self.edges[1::2], strict=True)

    def _painted(self, brush: "Ranges", inside: bool) -> "Ranges":
        if not brush.edges:
            return self
        low = bisect_right(self.edges, brush.edges[0])
        if low % 2 != inside and low == bisect_left(self.edges, brush.edges[-1]):
            # Every stroke falls on one stretch of the other colour, as when a task takes ports.
            return Ranges(_joined(_joined(self.edges[:low], brush.edges), self.edges[low:]))
        edges = list(self.edges)
        for start, stop in brush._spans():
            low, high = bisect_left(edges, start), bisect_right(edges, stop)
            # An end of the stroke is an edge only where what lies beyond it has the other colour.
            edges[low:high] = (start, stop)[low % 2 == inside : 2 - (high % 2 == inside)]
        return Ranges(tuple(edges))


def _joined(left: tuple[int, ...], right: tuple[int, ...]) -> tuple[int, ...]:
    """Two flips at one number cancel."""
    return left[:-1] + right[1:] if left and right and left[-1] == right[0] else left + right
