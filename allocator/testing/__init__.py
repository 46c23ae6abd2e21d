"""A paused cluster in one process: for the pytest fixtures, benchmarks and users' scripts."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from apportion.allocator.testing.blocking import sync_cluster
    from apportion.allocator.testing.cluster import PausedCluster, paused_cluster

__all__ = ["PausedCluster", "paused_cluster", "sync_cluster"]


def __getattr__(name: str) -> object:
    # Every run of pytest imports this package for its plugin, and must not pay for the daemon.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'blocking' if name == 'sync_cluster' else 'cluster'}"), name)
