from itertools import combinations

import pytest

from apportion.bench.runs.noise import mann_whitney, weigh


@pytest.mark.parametrize(("m", "n"), [(1, 5), (3, 4), (5, 5), (6, 2)])
def test_p_is_the_share_of_orderings_that_are_at_least_as_uneven(m, n):
    splits = [(first, sorted(set(range(m + n)) - set(first))) for first in combinations(range(m + n), m)]
    uneven = [abs(sum(a > b for a in first for b in second) - m * n / 2) for first, second in splits]
    for (first, second), own in zip(splits, uneven, strict=True):
        assert mann_whitney(first, second) == pytest.approx(sum(u >= own for u in uneven) / len(splits))


def test_many_runs_are_judged_alike():
    assert mann_whitney(range(51), range(5, 56)) == pytest.approx(
        mann_whitney(range(50), range(5, 55)), abs=0.01
    )
    assert mann_whitney([1.0] * 60, [1.0] * 60) == 1


@pytest.mark.parametrize(
    ("old", "new", "stands_out"),
    [
        ([10, 11, 12, 13, 14], [15, 16, 17, 18, 19], True),
        ([10, 11, 12, 13, 14, 15, 16, 17, 500], [20, 21, 22, 23, 24, 25, 26, 27, 28], True),
        ([10, 12, 14, 16, 18], [11, 13, 15, 17, 19], False),
        ([10, 10, 10, 10, 10], [10, 10, 10, 10, 10], False),
        ([10, 11, 12], [20, 21, 22], True),
        ([10, 11, 12], [13, 14, 15], False),
        ([10], [1000], False),
    ],
)
def test_what_stands_out(old, new, stands_out):
    assert weigh(old, new).stands_out == weigh(new, old).stands_out == stands_out
