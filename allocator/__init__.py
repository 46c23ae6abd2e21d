"""The scheduler itself, from the pure core out to the command line."""
