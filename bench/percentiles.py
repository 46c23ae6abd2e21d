"""Percentiles that are always one of the values measured."""

import math
from collections.abc import Sequence


def percentile(ordered: Sequence[float], rank: float) -> float:
    """The smallest value that `rank` percent of them do not exceed."""
    return ordered[max(0, math.ceil(len(ordered) * rank / 100) - 1)]
