"""The pytest plugin. Every run of pytest imports it, so it imports nothing else until it is used."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import pytest


def pytest_configure(config: pytest.Config) -> None:
    description = "the settings of Apportion's fixtures `cluster` and `sync_cluster`"
    config.addinivalue_line("markers", f"cluster(**settings): {description}")


@pytest.fixture
def sync_cluster(request: pytest.FixtureRequest) -> Iterator[Any]:
    """A paused Apportion cluster, for plain test functions."""
    from apportion.allocator.testing import blocking

    with blocking.sync_cluster(**_settings(request)) as started:
        yield started


@pytest.fixture
async def cluster(request: pytest.FixtureRequest, _run_by_trio: None) -> AsyncIterator[Any]:
    """A paused Apportion cluster, for tests that pytest-trio runs."""
    from apportion.allocator.testing.cluster import paused_cluster

    async with paused_cluster(**_settings(request)) as started:
        yield started


@pytest.fixture
def _run_by_trio(request: pytest.FixtureRequest) -> None:
    """An async fixture that no plugin runs is left half set up, and breaks every later test that takes it."""
    marked = request.node.get_closest_marker("trio") and request.config.pluginmanager.has_plugin("trio")
    if not marked and "anyio_backend" not in request.fixturenames:
        pytest.fail(
            "the fixture `cluster` needs Trio: install pytest-trio and mark the test, an `async def`, with "
            "@pytest.mark.trio. For any other test, take the fixture `sync_cluster`.",
            pytrace=False,
        )


def _settings(request: pytest.FixtureRequest) -> dict[str, Any]:
    marker = request.node.get_closest_marker("cluster")
    return dict(marker.kwargs) if marker else {}
