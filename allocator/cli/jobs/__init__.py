"""The commands that run work, and look after it."""
