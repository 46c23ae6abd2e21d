import pytest

from apportion.bench.cases import placement
from apportion.bench.cases.meter import Meter


@pytest.mark.parametrize(
    ("case", "placed"),
    [
        (placement.scheduling, 60),
        (placement.mixed, 60),
        (placement.anti_affinity, 25),  # One a node.
        (placement.spread, 60),
        (placement.volumes, 60),
        (placement.tainted_pools, 10),  # The 14 untainted nodes hold 560, and 550 are running.
        (placement.unschedulable, 60),
    ],
)
async def test_each_case_places_what_its_constraints_allow(case, placed):
    assert (await case(Meter(lambda text: None), 25, 550, 60))["placed"] == placed
