"""The deciding: when a cycle runs, and what it offers to whom."""
