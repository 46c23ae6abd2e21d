"""The pytest plugin. Every run of pytest imports it, so it imports nothing else until it is used."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from apportion.allocator.testing import PausedCluster


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cluster(**settings): the settings of Apportion's `cluster` fixture")


@pytest.fixture
async def cluster(request: pytest.FixtureRequest) -> AsyncIterator["PausedCluster"]:
    """A paused Apportion cluster, for tests that pytest-trio runs."""
    from apportion.allocator.testing import paused_cluster

    marker = request.node.get_closest_marker("cluster")
    async with paused_cluster(**(marker.kwargs if marker else {})) as started:
        yield started
