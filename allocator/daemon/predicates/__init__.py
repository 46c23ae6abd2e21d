"""Slow checks of a pod against a node, run outside the actor."""
