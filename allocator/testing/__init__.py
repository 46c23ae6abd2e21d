"""A paused cluster in one process: for the pytest fixture, benchmarks and users' scripts."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from apportion.allocator.testing.cluster import PausedCluster, paused_cluster

__all__ = ["PausedCluster", "paused_cluster"]


def __getattr__(name: str) -> object:
    # Every run of pytest imports this package for its plugin, and must not pay for the daemon.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from apportion.allocator.testing import cluster

    return getattr(cluster, name)
