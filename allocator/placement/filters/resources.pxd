# Its checks run for each node that changes.
