from random import Random

import pytest

from apportion.proto.errors import Refusal
from apportion.proto.resources import Ranges


@pytest.mark.parametrize("scale", [1, 100, 256, 341, 1023, 1024, 5000])
def test_ranges_behave_like_sets(scale):
    def of(numbers):
        return Ranges.of((number * scale, (number + 1) * scale - 1) for number in numbers)

    random = Random(0)

    def some():
        low = random.randrange(12)
        density = random.choice([0.3, 0.9, 1])
        return {number for number in range(low, random.randrange(low, 15)) if random.random() < density}

    for _ in range(1000):
        first, second = some(), some()
        assert of(first) | of(second) == of(first | second)
        assert of(first) - of(second) == of(first - second)
        assert of(first) & of(second) == of(first & second)
        assert (of(first) >= of(second)) == (first >= second)
        assert {number for number in range(16) if number * scale in of(first)} == first
        assert of(first).size() == len(first) * scale


def test_touching_and_overlapping_ranges_merge():
    assert str(Ranges.of([(8, 9), (1, 3), (4, 5), (2, 2)])) == "[1-5,8-9]"


@pytest.mark.parametrize(
    ("pair", "cause"), [((2, 1), "reversed"), ((-1, 1), "outside"), ((1, 2**64), "outside")]
)
def test_bad_ranges_are_refused(pair, cause):
    with pytest.raises(Refusal, match=cause):
        Ranges.of([pair])
