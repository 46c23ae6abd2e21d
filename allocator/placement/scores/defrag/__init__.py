"""The score that strands little GPU: `mix` learns what pods ask for, and `usable` what that leaves them."""

from apportion.allocator.placement.scores.defrag.score import KeepsGpusUsable as KeepsGpusUsable
