"""Trio: the actor, its clocks, the servers and the store."""

from apportion.allocator.daemon.running import Daemon, run_daemon
from apportion.allocator.daemon.settings import Settings

__all__ = ["Daemon", "Settings", "run_daemon"]
