"""The benchmark of a bystander's wait runs. How long that is, is not for a test to judge."""

import pytest

from apportion.bench.cases.catalog import FAMILIES, Case
from apportion.bench.cases.meter import Meter


@pytest.mark.slow
@pytest.mark.parametrize(
    "family", [each for each in FAMILIES if "Bystander" in each.name], ids=lambda each: each.name
)
async def test_a_scene_plays_to_its_end_and_reports_the_longest_wait(family):
    lines = []
    figures = await Case(family, (1,)).load()(Meter(lines.append))
    assert figures["longest_wait_s"] > 0
    assert lines[-1].startswith("The longest wait was")
