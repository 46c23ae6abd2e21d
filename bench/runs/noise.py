"""How noisy measurements are, and whether two sets differ by more than that."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import NormalDist, median
from typing import NamedTuple

from apportion.bench.runs import fields

ALPHA = 0.05
_MOST_PAIRS_FOR_EXACT = 2_500
_STEADY_WITHIN = 1.25


class Evidence(NamedTuple):
    stands_out: bool
    p: float | None = None
    """None where there are too few runs for any order of them to be significant."""


def spread(values: Sequence[float]) -> str:
    """Half their range, as in `±4%`. Empty for one value."""
    middle = median(values)
    return f"±{50 * (max(values) - min(values)) / middle:.0f}%" if len(values) > 1 and middle else ""


def summary(field: str, values: Sequence[float]) -> str:
    exact = fields.unit_of(field) == "count" and min(values) == max(values)
    return fields.show(field, median(values)) + ("" if exact else f" {spread(values)}".rstrip())


def unsteady(yardsticks: Sequence[float]) -> bool:
    return bool(yardsticks) and max(yardsticks) > _STEADY_WITHIN * min(yardsticks)


def weigh(old: Sequence[float], new: Sequence[float]) -> Evidence:
    if min(len(old), len(new)) < 2:
        return Evidence(False)
    if 2 / math.comb(len(old) + len(new), len(old)) < ALPHA:
        p = mann_whitney(old, new)
        return Evidence(p < ALPHA, p)
    gap = max(min(new) - max(old), min(old) - max(new))
    return Evidence(gap > max(old) - min(old) + max(new) - min(new))


def mann_whitney(first: Sequence[float], second: Sequence[float]) -> float:
    """The two-sided p-value. It assumes no shape of distribution, and one stalled run barely moves it."""
    m, n = len(first), len(second)
    ordered = sorted(second)
    wins = sum(bisect_left(ordered, value) + bisect_right(ordered, value) for value in first) / 2
    u = math.ceil(min(wins, m * n - wins))
    if m * n > _MOST_PAIRS_FOR_EXACT:
        tail = NormalDist(m * n / 2, math.sqrt(m * n * (m + n + 1) / 12)).cdf(u + 0.5)
    else:
        tail = sum(_orderings(m, n, u)) / math.comb(m + n, m)
    return min(1.0, 2 * tail)


def _orderings(m: int, n: int, most: int) -> list[int]:
    """How many orderings give each U up to `most`: the coefficients of ∏ (1 - q^(n+i)) / (1 - q^i)."""
    counts = [1] + [0] * most
    for i in range(1, m + 1):
        for u in range(most, n + i - 1, -1):
            counts[u] -= counts[u - n - i]
        for u in range(i, most + 1):
            counts[u] += counts[u - i]
    return counts
