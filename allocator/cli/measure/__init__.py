"""The commands that measure the allocator."""
