"""The commands that need no daemon."""
