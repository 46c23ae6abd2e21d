"""Making offers: when a cycle runs, its two passes over the agents, and the judge of each offer."""
