import pytest

from apportion.bench.cases.dumps import place_dump
from apportion.bench.cases.meter import Meter


@pytest.mark.slow
async def test_a_dump_of_several_chunks_is_answered():
    said = []
    assert set(await place_dump(Meter(said.append), 30, 600)) == {"node_s", "zone_s", "peak_mib"}
    assert float(said[0].split()[-4]) > 3  # MiB
