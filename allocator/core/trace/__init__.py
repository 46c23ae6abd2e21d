"""The lines of a trace, and writing them as an allocator runs."""
