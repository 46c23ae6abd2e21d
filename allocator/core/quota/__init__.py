"""Guarantees and limits, at any depth of the role tree."""
