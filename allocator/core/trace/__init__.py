"""The allocator's inputs as lines of JSON: recording them, and playing them again."""
