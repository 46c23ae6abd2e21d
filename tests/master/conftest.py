import pytest

from support.scene import paused


@pytest.fixture
async def scene():
    async with paused() as running:
        yield running
