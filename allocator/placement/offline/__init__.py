"""Questions about a snapshot of a cluster, answered with no daemon. `what_if` is the entrance."""
