"""Moved to `pod_service`."""

from apportion.allocator.master.pod_service import PodOptions as PodOptions
