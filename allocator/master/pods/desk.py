"""Moved to `service`."""

from apportion.allocator.master.pods.service import PodOptions as PodOptions
