"""A paused cluster in one process."""
