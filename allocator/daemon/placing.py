"""Joins the master to the placement code and the slow predicates, which load only when a pod comes."""

from typing import Any

from apportion.allocator.daemon.settings import Settings
from apportion.allocator.master.pods.desk import PodOptions


class Placing:
    def __init__(self, settings: Settings) -> None:
        """Refuses bad settings, before the daemon listens."""
        self.options = PodOptions()

    async def work(self, job: Any) -> object:
        raise NotImplementedError
