"""Moved to `apportion.allocator.plugins`."""

from apportion.allocator.plugins import load_policy as load_policy
