"""Sets of integers kept as ranges, such as ports."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Self

from msgspec import Struct

from apportion.proto.errors import Refusal, quote

_LARGEST = 2**64 - 1
_WINDOW = 1024
_first, _last = itemgetter(0), itemgetter(-1)

Edges = tuple[int, ...]
"""Where membership flips, ascending: a number is inside if an odd count of edges is at or below it."""


class Ranges(Struct, frozen=True, gc=False):
    """Behaves like a frozenset under `|`, `-`, `&` and `>=`."""

    blocks: tuple[Edges, ...] = ()
    """The ranges that start in each window of numbers. A change copies only the blocks that it touches."""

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
        return cls(tuple(_in_blocks(tuple(edges))))

    def pairs(self) -> list[tuple[int, int]]:
        """Inclusive (first, last) pairs, ascending."""
        return [(start, stop - 1) for start, stop in self._spans()]

    def count(self) -> int:
        """Of ranges."""
        return sum([len(edges) for edges in self.blocks]) // 2

    def size(self) -> int:
        """How many numbers."""
        return sum([sum(edges[1::2]) - sum(edges[::2]) for edges in self.blocks])

    def __bool__(self) -> bool:
        return bool(self.blocks)

    def __contains__(self, number: int) -> bool:
        return self._holds(number, number + 1)

    def __ge__(self, other: "Ranges") -> bool:
        theirs = other.blocks
        if not theirs or self.blocks == theirs or self._holds(theirs[0][0], theirs[-1][-1]):
            return True
        return all(self._holds(start, stop) for start, stop in other._spans())

    def __or__(self, other: "Ranges") -> "Ranges":
        fewer, more = (self, other) if len(self.blocks) < len(other.blocks) else (other, self)
        return more._painted(fewer.blocks, inside=True)

    def __sub__(self, other: "Ranges") -> "Ranges":
        ours, theirs = self.blocks, other.blocks
        if not ours or ours == theirs:
            return Ranges()
        return self._painted(theirs[_reaching(theirs, ours[0][0], ours[-1][-1])], inside=False)

    def __and__(self, other: "Ranges") -> "Ranges":
        fewer, more = (self, other) if len(self.blocks) < len(other.blocks) else (other, self)
        return fewer - (fewer - more)

    def __str__(self) -> str:
        return "[" + ",".join([f"{start}-{stop - 1}" for start, stop in self._spans()]) + "]"

    def _spans(self) -> Iterator[tuple[int, int]]:
        edges = chain.from_iterable(self.blocks)
        return zip(edges, edges, strict=True)

    def _holds(self, start: int, stop: int) -> bool:
        before = bisect_right(self.blocks, start, key=_first)
        edges = self.blocks[before - 1] if before else ()
        index = bisect_right(edges, start)
        return index % 2 == 1 and stop <= edges[index]

    def _painted(self, brushes: tuple[Edges, ...], inside: bool) -> "Ranges":
        if not brushes:
            return self
        blocks = list(self.blocks)
        for brush in brushes:
            near = _reaching(blocks, brush[0] & -_WINDOW, brush[-1] | (_WINDOW - 1))
            touched = blocks[near]
            edges = touched[0] if len(touched) == 1 else tuple(chain.from_iterable(touched))
            blocks[near] = _in_blocks(_paint(edges, brush, inside))
        return Ranges(tuple(blocks))


def _reaching(blocks: Sequence[Edges], low: int, high: int) -> slice:
    return slice(bisect_left(blocks, low, key=_last), bisect_right(blocks, high, key=_first))


def _in_blocks(edges: Edges) -> list[Edges]:
    blocks, start = [], 0
    while start < len(edges):
        stop = bisect_right(edges, edges[start] | (_WINDOW - 1), start)
        stop += stop % 2
        blocks.append(edges[start:stop])
        start = stop
    return blocks


def _paint(edges: Edges, brush: Edges, inside: bool) -> Edges:
    """Put the brush's ranges inside, or outside."""
    if inside and len(edges) < len(brush):
        edges, brush = brush, edges
    elif not inside:  # Only the strokes that come near count.
        low, high = (bisect_right(brush, edges[0]), bisect_left(brush, edges[-1])) if edges else (0, 0)
        brush = brush[low - low % 2 : high + high % 2]
    if not brush:
        return edges
    low = bisect_right(edges, brush[0])
    if low % 2 != inside and low == bisect_left(edges, brush[-1]):
        # Every stroke falls on one stretch of the other colour, as when a task takes ports.
        return _joined(_joined(edges[:low], brush), edges[low:])
    painted = list(edges)
    for start, stop in zip(brush[::2], brush[1::2], strict=True):
        low, high = bisect_left(painted, start), bisect_right(painted, stop)
        # An end of the stroke is an edge only where what lies beyond it has the other colour.
        painted[low:high] = (start, stop)[low % 2 == inside : 2 - (high % 2 == inside)]
    return tuple(painted)


def _joined(left: Edges, right: Edges) -> Edges:
    """Two flips at one number cancel."""
    return left[:-1] + right[1:] if left and right and left[-1] == right[0] else left + right
