"""Where a pod goes: filters, scores and the node search. It is pure, and the only user of numpy's columns."""

from apportion.allocator.placement.placer import Placer
from apportion.allocator.placement.plugins import Filter, Score
from apportion.allocator.placement.policies import POLICIES, Policy

__all__ = ["POLICIES", "Filter", "Placer", "Policy", "Score"]
