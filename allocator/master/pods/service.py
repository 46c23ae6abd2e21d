"""The pods' side, as the rest of the master sees it."""

from apportion.allocator.master.pods.desk import PodDesk, PodOptions

__all__ = ["PodOptions", "PodService"]

PodService = PodDesk
