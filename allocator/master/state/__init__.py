"""The owners of the master's state. Each keeps the books, the store and the watchers in step with it."""
