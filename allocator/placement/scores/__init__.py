"""Where a pod would best go."""
