"""A whole cluster's life around the pure master, derived from one seed."""
