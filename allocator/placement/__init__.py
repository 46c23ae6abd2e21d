"""Where a pod goes: filters, scores and the node search. It is pure, and the only user of numpy's columns."""

from apportion.proto import build as build  # First, because it decides how the other modules are loaded.

# isort: split
from apportion.allocator.placement.bindings import Binding, Plan
from apportion.allocator.placement.placer import Placer
from apportion.allocator.placement.plugins import Filter, Score
from apportion.allocator.placement.policies import POLICIES, Policy

__all__ = ["POLICIES", "Binding", "Filter", "Placer", "Plan", "Policy", "Score"]
