"""Playing a trace through an allocator, and comparing what comes of it with what the trace expects."""
