"""Playing a cluster's trace through placement policies: read it, play it, measure it, report it."""
