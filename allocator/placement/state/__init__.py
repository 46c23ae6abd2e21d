"""What filters and scores read: nodes, the pods on them, and storage. `cluster.State` holds them together."""
